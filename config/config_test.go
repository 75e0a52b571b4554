package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/node"
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	for _, s := range Settings() {
		t.Setenv(s.Variable(), "")
	}
	path := filepath.Join(t.TempDir(), "ralock.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, file string, flags map[string]string) Agent {
	t.Helper()
	a, err := Load(file, flags)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestDefaultsAreClosedToTheNetwork(t *testing.T) {
	a := load(t, writeFile(t, ""), nil)
	if a.Bind != "127.0.0.1:7946" || a.HTTP != "" || a.SocketGroup != "" || a.DrainTimeout != time.Minute || a.BusyPoll || a.LogLevel != zerolog.InfoLevel {
		t.Errorf("defaults: %+v", a)
	}
}

func TestEveryKey(t *testing.T) {
	// As an editor on Windows saves it.
	file := writeFile(t, "\ufeff"+strings.ReplaceAll(`
data_dir = "/data"
name = "db1"
bind = "::1"
advertise = "db1.example:8000"
join = ["db2", "[fd00::3]:7946"]
key-file = "keys/cluster.key"
socket = "/run/r.sock"
socket-group = "ops"
drain-timeout = 2.5
admin-group = "wheel"
busy-poll = true
http = ":7947"
log-level = "WARN"
log-format = "json"
`, "\n", "\r\n"))
	want := Agent{
		Config: node.Config{
			DataDir: "/data", Name: "db1", Bind: "::1", Advertise: "db1.example:8000",
			Join: []string{"db2", "[fd00::3]:7946"}, KeyFile: filepath.Join(filepath.Dir(file), "keys/cluster.key"),
			Socket: "/run/r.sock", SocketGroup: "ops", DrainTimeout: 2500 * time.Millisecond,
			AdminGroup: "wheel", BusyPoll: true,
		},
		Role: RoleMember, membersOnly: "http", HTTP: ":7947", LogLevel: zerolog.WarnLevel, LogFormat: LogJSON,
	}
	if got := load(t, file, nil); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	file := writeFile(t, "name = 'file'\nbind = 'file'\nadvertise = 'file'\njoin = 'file'\nhttp = ':1'")
	t.Setenv("RALOCK_NAME", "variable")
	t.Setenv("RALOCK_BIND", "variable")
	t.Setenv("RALOCK_JOIN", "a, b")
	a := load(t, file, map[string]string{"name": "flag", "http": ""})
	if a.Name != "flag" || a.Bind != "variable" || a.Advertise != "file" || strings.Join(a.Join, "+") != "a+b" || a.HTTP != "" {
		t.Errorf("got %+v", a)
	}
}

func TestErrorNamesKeyAndLine(t *testing.T) {
	for line, want := range map[string]string{
		`bnid = "x"`:              "bnid: unknown key",
		`[agent]`:                 "agent: unknown key",
		`log.level = "info"`:      "unknown key",
		`bind = 10.0.0.1`:         "bind: ",
		`bind = "10.0.0.256"`:     `bind: "10.0.0.256" is not an address`,
		`bind = 7946`:             `bind: "7946" is not an address`,
		`bind = "db1:99999"`:      "bind: the port",
		`bind = ["a", "b"]`:       "bind: this key takes one value",
		`join = ["http://db1/"]`:  "join: ",
		`http = "localhost"`:      "http: \"localhost\" is not a host and a port",
		`http = true`:             "http: the value must be text",
		`drain-timeout = "-1s"`:   `drain-timeout: "-1s" is not a length of time`,
		`drain-timeout = "1 min"`: `drain-timeout: "1 min" is not a length of time`,
		`busy-poll = "often"`:     `busy-poll: "often" is neither true nor false`,
		`log-level = "loud"`:      `log-level: "loud" is not one of`,
		`log-format = "xml"`:      `log-format: "xml" is not one of`,
		`data-dir = "~/state"`:    "data-dir: only a shell expands",
		`data-dir = ""`:           "data-dir: the path is empty",
		`name = "a\u001b[2J"`:     `name: "a\x1b[2J" has a character`,
		`name = "web 1"`:          `name: "web 1" has a space`,
		`socket_group = "b"`:      "socket_group: this key is set twice",
	} {
		file := writeFile(t, "# a comment\nsocket-group = 'a'\n"+line+"\n")
		_, err := Load(file, nil)
		if err == nil || !strings.HasPrefix(err.Error(), file+", line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 3 and %s", line, err, want)
		}
	}
}

func TestErrorNamesFlagOrVariable(t *testing.T) {
	file := writeFile(t, "")
	if _, err := Load(file, map[string]string{"bind": "a b"}); err == nil || !strings.HasPrefix(err.Error(), "--bind: ") {
		t.Errorf("flag: %v", err)
	}
	t.Setenv("RALOCK_DRAIN_TIMEOUT", "soon")
	if _, err := Load(file, nil); err == nil || !strings.HasPrefix(err.Error(), "RALOCK_DRAIN_TIMEOUT: ") {
		t.Errorf("variable: %v", err)
	}
}

func TestSampleHasEveryKeyAndLoads(t *testing.T) {
	sample, err := os.ReadFile("../scripts/packaging/ralock.toml")
	if err != nil {
		t.Fatal(err)
	}
	text := regexp.MustCompile(`(?m)^#([a-z])`).ReplaceAllString(string(sample), "$1")
	load(t, writeFile(t, text), nil)
	for _, s := range Settings() {
		if !strings.Contains(text, "\n"+s.Name+" = ") {
			t.Errorf("the sample lacks %s", s.Name)
		}
	}
}
