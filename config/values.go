package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/fleetlock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/membership/founding"
)

// ParseDuration reads a time that is not negative: seconds ("2.5"), or numbers
// with units ("90s", "1d12h"). A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	days, rest, inDays := strings.Cut(text, "d")
	switch {
	case isNumber(text):
		days, rest = "0", text+"s"
	case !inDays:
		days, rest = "0", text
	case rest == "":
		rest = "0s"
	}
	hours, badDays := time.ParseDuration(days + "h")
	d, badRest := time.ParseDuration(rest)
	if !isNumber(days) || badDays != nil || badRest != nil || d < 0 || hours > (math.MaxInt64-d)/24 {
		return 0, fmt.Errorf("%q is not a length of time, such as 90s, 5m, 1d or 2.5", text)
	}
	return 24*hours + d, nil
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789.") == "" }

func optional(parse func(string) (string, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return parse(text)
	}
}

func parseText(text string) (string, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return "", fmt.Errorf("%q has a character that cannot be printed", text)
	}
	return text, nil
}

func parseMemberName(text string) (string, error) {
	if strings.ContainsFunc(text, unicode.IsSpace) {
		return "", fmt.Errorf("%q has a space, which a member's name may not", text)
	}
	return parseText(text)
}

func parsePath(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("the path is empty")
	case text[0] == '~':
		return "", fmt.Errorf("only a shell expands the ~ in %q; give the full path", text)
	}
	return parseText(text)
}

// parseAddress checks only the form. The node resolves names, when it needs them.
func parseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), "0"
	}
	_, notIP := netip.ParseAddr(host)
	if text == "" || notIP != nil && !isHostName(host) {
		return "", fmt.Errorf("%q is not an address, such as 10.0.0.1, db1:7946 or [fd00::1]:7946", text)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("the port in %q is not a number from 0 to 65535", text)
	}
	return text, nil
}

// isHostName accepts "" too, as in ":7946", but not a mistyped IPv4 address.
func isHostName(host string) bool {
	foreign := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !strings.ContainsRune("0123456789.-_", r)
	}
	return host == "" || strings.ContainsFunc(host, unicode.IsLetter) && !strings.ContainsFunc(host, foreign)
}

func parseAddresses(text string) ([]string, error) {
	var addresses []string
	for _, address := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if _, err := parseAddress(address); err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

// items returns the parts of a list whose items may have spaces inside.
func items(text string) (all []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			all = append(all, item)
		}
	}
	return all
}

func parseNames(text string) ([]string, error) {
	names := items(text)
	for _, name := range names {
		if err := ipc.CheckName(name); err != nil {
			return nil, err
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func parseGroups(text string) (fleetlock.Groups, error) { return fleetlock.ParseGroups(items(text)) }

func parseListener(text string) (string, error) {
	if _, _, err := net.SplitHostPort(text); err != nil {
		return "", fmt.Errorf("%q is not a host and a port, such as 127.0.0.1:7947", text)
	}
	return parseAddress(text)
}

// parseFounders takes 0 for off, so that a flag can undo the file.
func parseFounders(text string) (int, error) {
	size, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a number of agents, such as 3", text)
	}
	if size == 0 {
		return 0, nil
	}
	return size, founding.CheckSize(size)
}

func parseLease(text string) (time.Duration, error) {
	lease, err := ParseDuration(text)
	if err != nil {
		return 0, err
	}
	return lease, membership.CheckLease(lease)
}

func parseAlgorithm(text string) (string, error) { return text, core.CheckAlgorithm(text) }

func parseLogLevel(text string) (zerolog.Level, error) {
	for level := zerolog.TraceLevel; level <= zerolog.ErrorLevel; level++ {
		if strings.EqualFold(text, level.String()) {
			return level, nil
		}
	}
	return 0, fmt.Errorf("%q is not one of trace, debug, info, warn and error", text)
}

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return on, nil
}

func parseLogFormat(text string) (LogFormat, error) {
	switch format := LogFormat(strings.ToLower(text)); format {
	case LogAuto, LogConsole, LogJSON:
		return format, nil
	}
	return "", fmt.Errorf("%q is not one of auto, console and json", text)
}
