package chaos

import (
	"testing"
	"time"
)

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func during(began, ended int) span { return span{at(began), at(ended)} }

func read(second int, value string) event {
	return event{key: "a", saw: value, began: at(second), ended: at(second + 1)}
}

func write(second int, old, value string) event {
	return event{key: "a", saw: old, wrote: value, began: at(second), ended: at(second + 1)}
}

func unsure(e event) event {
	e.unsure = true
	return e
}

func TestAHistoryLosesOnlyWhatARestoreGivesUp(t *testing.T) {
	// The backup is taken while the register holds y.
	past := []event{write(0, firstValue, "x"), read(2, "x"), write(4, "x", "y"), read(6, "y"), read(20, "y"), write(22, "y", "z")}
	restore, failedRestore := rewind{during(30, 40), during(10, 12), true}, rewind{during(30, 40), during(10, 12), false}
	for name, c := range map[string]struct {
		then    []event
		rewinds []rewind
		passes  bool
	}{
		"the last write is read":               {[]event{read(50, "z")}, nil, true},
		"the last write is lost":               {[]event{read(50, "y")}, nil, false},
		"the register is gone":                 {[]event{read(50, "nothing")}, nil, false},
		"two writes replace one value":         {[]event{write(50, "z", "p"), write(50, "z", "q")}, nil, false},
		"a write that timed out never lands":   {[]event{unsure(write(50, "z", "p")), read(60, "z")}, nil, true},
		"a write that timed out lands late":    {[]event{unsure(write(50, "z", "p")), read(60, "z"), read(70, "p")}, nil, true},
		"it lands, and is lost":                {[]event{unsure(write(50, "z", "p")), read(60, "p"), read(70, "z")}, nil, false},
		"a restore brings the backup's value":  {[]event{read(50, "y")}, []rewind{restore}, true},
		"a restore brings an older one":        {[]event{read(50, "x")}, []rewind{restore}, false},
		"a restore changes nothing":            {[]event{read(50, "z")}, []rewind{restore}, false},
		"a failed restore changes nothing":     {[]event{read(50, "z")}, []rewind{failedRestore}, true},
		"a failed restore has taken effect":    {[]event{read(50, "y")}, []rewind{failedRestore}, true},
		"the old data serves after a restore":  {[]event{read(50, "y"), read(60, "z")}, []rewind{restore}, false},
		"a write after a restore is then lost": {[]event{write(50, "y", "p"), read(60, "y")}, []rewind{restore}, false},
	} {
		h := history{events: append(past[:len(past):len(past)], c.then...), rewinds: c.rewinds}
		if err := h.check(); (err == nil) != c.passes {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
