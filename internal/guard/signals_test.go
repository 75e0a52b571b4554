package guard

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestSignalQueue(t *testing.T) {
	// An event is who noticed SIGTERM (or SIGINT, in capitals), and at which millisecond.
	for events, want := range map[string]string{
		"run@0":                                 "alone",
		"run@0 run@10":                          "alone alone",
		"run@0 witness@1":                       "group",
		"witness@0 run@300":                     "group",
		"run@0 witness@50 run@50":               "group",
		"witness@0 run@0 run@50":                "group",
		"run@0 witness@200 run@200":             "alone group",
		"witness@0 run@0 run@200":               "group alone",
		"witness@0 run@0 witness@200 run@200":   "group group",
		"witness@0 run@2000":                    "alone",
		"WITNESS@0 run@0":                       "alone",
		"WITNESS@0 witness@0 run@1 RUN@1 RUN@2": "group group",
	} {
		var q signalQueue
		var got []string
		advance := func(now time.Time) {
			for due, ok := q.due(); ok && !due.After(now); due, ok = q.due() {
				m, ok := q.pop()
				if ok {
					got = append(got, map[bool]string{false: "alone", true: "group"}[m.toGroup])
				}
			}
		}
		for event := range strings.FieldsSeq(events) {
			who, when, _ := strings.Cut(event, "@")
			var ms int64
			_, _ = fmt.Sscan(when, &ms)
			now, sig := time.UnixMilli(ms), syscall.SIGTERM
			if who == strings.ToUpper(who) {
				sig = syscall.SIGINT
			}
			advance(now)
			if strings.EqualFold(who, "run") {
				q.add(sig, now)
			} else {
				q.witness(sig, now)
			}
		}
		advance(time.Unix(60, 0))
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", events, got, want)
		}
	}
}
