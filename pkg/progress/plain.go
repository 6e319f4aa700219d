package progress

import (
	"fmt"
	"time"
)

const (
	// lasting is how long a step runs before plain output says that it started.
	lasting = time.Second
	// remindEvery keeps a long wait from looking like a hang.
	remindEvery = 30 * time.Second
)

func (s *state) stamp(now time.Time) string {
	return fmt.Sprintf("[%6s] ", elapsed(now.Sub(s.started)))
}

func (s *state) line(st *step, now time.Time, what, detail string) string {
	if detail != "" {
		what += ": " + detail
	}
	return fmt.Sprintf("%s%s: %s: %s", s.stamp(now), st.lane.name, st.name, what)
}

// reminders gives the lines that running steps are due, and notes that they got them.
func (s *state) reminders(now time.Time) (lines []string) {
	for _, l := range s.lanes {
		for _, st := range l.running {
			what := "started"
			if now.Sub(st.started) < lasting || now.Sub(st.reminded) < remindEvery {
				continue
			}
			if !st.reminded.IsZero() {
				what = "still running after " + elapsed(now.Sub(st.started))
			}
			detail := st.detail
			if st.transfer.underWay() {
				detail = st.transfer.figures(now)
			}
			st.reminded = now
			lines = append(lines, s.line(st, now, what, detail))
		}
	}
	return lines
}

func (s *state) endLine(st *step, now time.Time) string {
	took := elapsed(now.Sub(st.started))
	switch {
	case st.status == failed:
		return s.line(st, now, "FAILED after "+took, st.detail)
	case st.status == stopped:
		return s.line(st, now, "stopped after "+took, "")
	case st.transfer.done > 0:
		return s.line(st, now, "done in "+took, megabytes(float64(st.transfer.done))+" MB")
	}
	return s.line(st, now, "done in "+took, "")
}
