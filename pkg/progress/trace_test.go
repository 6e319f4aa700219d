package progress

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func timeline() (s *state, at func(seconds int) time.Time) {
	at = func(seconds int) time.Time { return time.Unix(int64(1000+seconds), 0) }
	s = &state{started: at(0)}
	s.nextStage("Install", at(0))
	first, second, other := s.start("m1", "import", at(0)), s.start("m1", "unpack", at(1)), s.start("m2", "import", at(1))
	first.end(nil, at(4))
	second.end(errors.New("no room"), at(3))
	other.end(nil, at(9))
	s.start("m1", "wait", at(4))
	s.nextStage("Verify", at(9))
	return s, at
}

func TestTheTraceGivesOverlappingStepsRowsOfTheirOwn(t *testing.T) {
	s, at := timeline()
	rows := map[int]string{}
	var got []string
	for _, e := range s.trace(at(10)) {
		if e.Phase == "M" {
			rows[e.Thread] = e.Args.Name
		} else {
			got = append(got, fmt.Sprintf("%s/%d %s %d+%d %s", rows[e.Thread], e.Thread, e.Name, e.Time/1e6, e.Duration/1e6, e.Args.Outcome))
		}
	}
	want := []string{
		"stages/1 Install 0+9 ", "m1/2 import 0+4 done", "m1/3 unpack 1+2 no room", "m2/4 import 1+8 done", "m1/2 wait 4+6 ", "stages/1 Verify 9+1 ",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStepOfManyHostsCountsOnceAmongTheSlowest(t *testing.T) {
	s, _ := timeline()
	if got, want := s.slowest(3), []string{"  8.0s  m2: import", "  2.0s  m1: unpack"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
