package chaos

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
)

// ReadSchedule reads the rounds that a run has saved, or that someone has edited since.
func ReadSchedule(from io.Reader) (rounds []Round, err error) {
	decoder := json.NewDecoder(from)
	decoder.DisallowUnknownFields()
	for {
		var r Round
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) && len(rounds) > 0 {
			return rounds, nil
		} else if err = cmp.Or(err, r.validate()); err != nil {
			return nil, fmt.Errorf("entry %d of the schedule: %w", len(rounds)+1, err)
		}
		slices.SortStableFunc(r.Faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
		rounds = append(rounds, r)
	}
}

func (r Round) validate() error {
	if strings.TrimSpace(r.Operation.Command) == "" || r.Rival != nil && strings.TrimSpace(r.Rival.Command) == "" || len(r.Before.Masters) == 0 {
		return errors.New("it lacks a command or masters")
	}
	hosts := slices.Concat(r.Before.hosts(), r.After.hosts())
	if r.Stale != nil {
		hosts = append(hosts, r.Stale.hosts()...)
	}
	for _, f := range r.Faults {
		if !slices.ContainsFunc(faultWeights(), func(w weighted[FaultKind]) bool { return w.value == f.Kind }) {
			return fmt.Errorf("%q is no kind of fault", f.Kind)
		}
		if links := f.Kind == partition || f.Kind == oneWay; links {
			hosts = append(hosts, without([]Host{f.Host, f.Peer}, operatorSide)...)
		} else if !f.Kind.hitsRun() && (f.Host != operatorSide || !f.Kind.damagesFile()) {
			hosts = append(hosts, f.Host)
		}
	}
	for _, h := range hosts {
		if !slices.Contains(allHosts(), h) {
			return fmt.Errorf("%q is none of the hosts %v", h, allHosts())
		}
	}
	return nil
}

// Between gives the rounds with numbers from first to last. A last of zero is no limit.
func Between(rounds iter.Seq[Round], first, last int) iter.Seq[Round] {
	return func(yield func(Round) bool) {
		for r := range rounds {
			if last > 0 && r.Number > last || r.Number >= first && !yield(r) {
				return
			}
		}
	}
}
