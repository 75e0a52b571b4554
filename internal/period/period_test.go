package period

import (
	"testing"
	"time"
	_ "time/tzdata"
)

const day = 24 * time.Hour

// Lord Howe's clocks move by half an hour, and Santiago's at midnight.
var zones = []string{"UTC", "Europe/London", "Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"}

func inEachZone(t *testing.T, test func(*testing.T, *time.Location)) {
	for _, name := range zones {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(name, func(t *testing.T) { test(t, zone) })
	}
}

// A year has both changes of summer time.
func eachQuarterHourOfAYear(zone *time.Location, visit func(time.Time)) {
	for at := time.Date(2026, 1, 1, 0, 0, 0, 0, zone); at.Year() == 2026; at = at.Add(15 * time.Minute) {
		visit(at)
	}
}

func TestADayIsALocalDate(t *testing.T) {
	inEachZone(t, func(t *testing.T, zone *time.Location) {
		first := Number(time.Date(2026, 1, 1, 12, 0, 0, 0, zone), day)
		eachQuarterHourOfAYear(zone, func(at time.Time) {
			if got, want := Number(at, day), first+uint64(at.YearDay()-1); got != want {
				t.Fatalf("%v is in period %d, not %d", at, got, want)
			}
		})
	})
}

func TestAWeekStartsOnMonday(t *testing.T) {
	inEachZone(t, func(t *testing.T, zone *time.Location) {
		eachQuarterHourOfAYear(zone, func(at time.Time) {
			before := at.Add(-time.Nanosecond)
			starts := at.Weekday() == time.Monday && before.Weekday() == time.Sunday
			if changes := Number(at, 7*day) != Number(before, 7*day); changes != starts {
				t.Fatalf("a week starts at %v: %v", at, changes)
			}
		})
	})
}

func TestShortPeriodsIgnoreSummerTime(t *testing.T) {
	inEachZone(t, func(t *testing.T, zone *time.Location) {
		for _, length := range []time.Duration{time.Second, 15 * time.Minute, time.Hour} {
			eachQuarterHourOfAYear(zone, func(at time.Time) {
				if n := Number(at, length); Number(at.Add(length), length) != n+1 || Number(at.UTC(), length) != n {
					t.Fatalf("the period of %v after %v is skipped or doubled", length, at)
				}
			})
		}
	})
}

func TestAJobAtEvenHoursHasAPeriodForEach(t *testing.T) {
	inEachZone(t, func(t *testing.T, zone *time.Location) {
		ticks := map[uint64]string{}
		eachQuarterHourOfAYear(zone, func(at time.Time) {
			if at.Hour()%2 != 0 || at.Minute() != 0 {
				return
			}
			n, tick := Number(at, 2*time.Hour), at.Format(time.DateTime)
			if earlier, taken := ticks[n]; taken && earlier != tick {
				t.Fatalf("%s shares a period with %s", tick, earlier)
			}
			ticks[n] = tick
		})
	})
}

func TestAWrongClockNamesAnotherPeriod(t *testing.T) {
	now := time.Date(2026, 6, 1, 3, 0, 0, 0, time.UTC)
	for _, length := range []time.Duration{time.Minute, time.Hour, day, 7 * day} {
		behind, right, ahead := Number(now.AddDate(-1, 0, 0), length), Number(now, length), Number(now.AddDate(1, 0, 0), length)
		if behind >= right || right >= ahead {
			t.Errorf("periods of %v: %d, %d and %d", length, behind, right, ahead)
		}
		if unset := Number(time.Unix(-1, 0).In(time.FixedZone("", -12*60*60)), length); unset > 3 {
			t.Errorf("a clock that was never set is in period %d of %v", unset, length)
		}
	}
}
