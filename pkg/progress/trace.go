package progress

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
)

// period is a stage or a step as the timeline keeps it. One that has not ended has a zero end.
type period struct {
	lane, name     string
	started, ended time.Time
	outcome        string
	bytes          int64
}

const stageLane = "stages"

// traceEvent is an event of the Trace Event Format. Its times are in microseconds.
type traceEvent struct {
	Name     string    `json:"name"`
	Phase    string    `json:"ph"`
	Process  int       `json:"pid"`
	Thread   int       `json:"tid"`
	Time     int64     `json:"ts"`
	Duration int64     `json:"dur"`
	Args     traceArgs `json:"args"`
}

type traceArgs struct {
	Name    string `json:"name,omitempty"`
	Outcome string `json:"outcome,omitempty"`
	Bytes   int64  `json:"bytes,omitempty"`
}

// WriteTrace writes every stage and step so far as a timeline that Perfetto opens, with a row for each lane.
func (v *View) WriteTrace(w io.Writer) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return json.NewEncoder(w).Encode(map[string][]traceEvent{"traceEvents": v.state.trace(time.Now())})
}

func (s *state) trace(now time.Time) []traceEvent {
	type row struct {
		thread int
		free   time.Time
	}
	events := []traceEvent{{Name: "process_name", Phase: "M", Process: 1, Args: traceArgs{Name: "installer"}}}
	rows, threads := map[string][]*row{}, 0
	for _, sp := range s.periods {
		// The format cannot show steps that overlap in one row.
		i := slices.IndexFunc(rows[sp.lane], func(r *row) bool { return !r.free.After(sp.started) })
		if i < 0 {
			threads++
			i, rows[sp.lane] = len(rows[sp.lane]), append(rows[sp.lane], &row{thread: threads})
			events = append(events, traceEvent{Name: "thread_name", Phase: "M", Process: 1, Thread: threads, Args: traceArgs{Name: sp.lane}})
		}
		r := rows[sp.lane][i]
		r.free = cmp.Or(sp.ended, now)
		from, to := sp.started.Sub(s.started).Microseconds(), r.free.Sub(s.started).Microseconds()
		events = append(events, traceEvent{sp.name, "X", 1, r.thread, from, to - from, traceArgs{Outcome: sp.outcome, Bytes: sp.bytes}})
	}
	return events
}

// Slowest describes up to n steps that took a second or more, the slowest first. A step of many lanes counts once.
func (v *View) Slowest(n int) []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.state.slowest(n)
}

func (s *state) slowest(n int) (lines []string) {
	took := func(sp *period) time.Duration { return sp.ended.Sub(sp.started) }
	steps := slices.DeleteFunc(slices.Clone(s.periods), func(sp *period) bool { return sp.lane == stageLane || took(sp) < time.Second })
	slices.SortStableFunc(steps, func(a, b *period) int { return cmp.Compare(took(b), took(a)) })
	seen := map[string]bool{}
	for _, sp := range steps {
		if !seen[sp.name] && len(lines) < n {
			seen[sp.name], lines = true, append(lines, cut(fmt.Sprintf("%6s  %s: %s", elapsed(took(sp)), sp.lane, sp.name), 78))
		}
	}
	return lines
}
