package progress

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// status is ordered by how much it deserves a row.
type status int

const (
	failed status = iota
	running
	stopped
	done
)

// state is all that is shown. Its text is already clean.
type state struct {
	stage                 string
	started, stageStarted time.Time
	lanes                 []*lane
	byName                map[string]*lane
	// periods is all that has started, in that order, and current the stage among them.
	periods []*period
	current *period
}

type lane struct {
	name    string
	running []*step // oldest first
	last    *step   // the first step that failed, or else the last that ended
	started time.Time
	ended   time.Time
}

type step struct {
	lane              *lane
	name, detail      string
	status            status
	started, reminded time.Time
	transfer          transfer
	period            *period
}

type transfer struct {
	done, total int64
	// The rate counts from the first report, so bytes that a resumed transfer already had are not in it.
	from    int64
	started time.Time
}

func (t *transfer) advance(done, total int64, now time.Time) {
	done = max(done, 0)
	if t.started.IsZero() || done < t.done {
		t.from, t.started = done, now
	}
	t.done, t.total = done, max(total, 0)
}

func (t transfer) underWay() bool { return !t.started.IsZero() && (t.total == 0 || t.done < t.total) }

func (s *state) empty() bool { return s.stage == "" && len(s.lanes) == 0 }

func (s *state) start(laneName, name string, now time.Time) *step {
	l := s.byName[laneName]
	if l == nil {
		if s.byName == nil {
			s.byName = map[string]*lane{}
		}
		l = &lane{name: laneName, started: now}
		s.lanes, s.byName[laneName] = append(s.lanes, l), l
	}
	st := &step{lane: l, name: name, status: running, started: now, period: &period{lane: laneName, name: name, started: now}}
	l.running, s.periods = append(l.running, st), append(s.periods, st.period)
	return st
}

func (st *step) end(err error, now time.Time) (first bool) {
	switch {
	case st.status != running:
		return false
	case err == nil:
		st.status, st.detail = done, ""
	case errors.Is(err, context.Canceled):
		st.status, st.detail = stopped, "stopped"
	default:
		reason, _, _ := strings.Cut(strings.TrimSpace(err.Error()), "\n")
		st.status, st.detail = failed, oneLine(reason)
	}
	st.period.ended, st.period.outcome, st.period.bytes = now, cmp.Or(st.detail, "done"), st.transfer.done
	l := st.lane
	l.running, l.ended = slices.DeleteFunc(l.running, func(other *step) bool { return other == st }), now
	if l.last == nil || l.last.status != failed {
		l.last = st
	}
	return true
}

func (s *state) nextStage(title string, now time.Time) {
	if s.current != nil {
		s.current.ended = now
	}
	s.current = &period{lane: stageLane, name: title, started: now}
	s.stage, s.stageStarted, s.periods = title, now, append(s.periods, s.current)
	s.lanes = slices.DeleteFunc(s.lanes, func(l *lane) bool {
		l.last = nil
		if len(l.running) == 0 {
			delete(s.byName, l.name)
		}
		return len(l.running) == 0
	})
}

// shown is the step that stands for the lane: one that moves bytes, or else the oldest that runs.
func (l *lane) shown() *step {
	if len(l.running) == 0 {
		return l.last
	}
	return l.running[max(0, slices.IndexFunc(l.running, func(st *step) bool { return st.transfer.underWay() }))]
}

func (l *lane) status() status {
	if l.last != nil && l.last.status == failed {
		return failed
	}
	return l.shown().status
}
