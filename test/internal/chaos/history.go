package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// event is a read of a register, or a write that replaces the value which it saw. No value is written twice.
type event struct {
	key, saw, wrote string
	began, ended    time.Time
	// unsure says that a write was not acknowledged. It may take effect at any later time, or never.
	unsure bool
}

// span is a stretch of time.
type span struct{ began, ended time.Time }

// rewind is a restore, which takes each register back to a value that it had within source.
type rewind struct {
	span
	source span
	// certain is false for a restore that failed, or that went on from another.
	certain bool
}

// history is all that the clients of one cluster did.
type history struct {
	mu      sync.Mutex
	events  []event
	rewinds []rewind
}

func (h *history) add(e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, e)
}

func (h *history) addRewind(r rewind) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rewinds = append(h.rewinds, r)
}

// acknowledged counts the calls that got an answer.
func (h *history) acknowledged() (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range h.events {
		if !e.unsure {
			n++
		}
	}
	return n
}

var errUndecided = errors.New("the clients' history has grown too long to check; go on with another seed")

// check fails unless the history is linearizable. The clients must have stopped.
func (h *history) check() error {
	for _, key := range registers() {
		events := settled(slices.DeleteFunc(slices.Clone(h.events), func(e event) bool { return e.key != key }))
		var calls []porcupine.Operation
		for _, e := range events {
			calls = append(calls, call(span{e.began, e.ended}, e.apply))
		}
		for _, r := range h.rewinds {
			calls = append(calls, call(r.span, r.effect(events)))
		}
		model := porcupine.NondeterministicModel{
			Init: func() []any { return []any{firstValue} },
			Step: func(state, input, _ any) (next []any) {
				for _, value := range input.(effect)(state.(string)) {
					next = append(next, value)
				}
				return next
			},
		}
		switch porcupine.CheckOperationsTimeout(model.ToModel(), calls, 2*time.Minute) {
		case porcupine.Illegal:
			return fmt.Errorf("no order explains the %d calls to the Secret %s", len(events), key)
		case porcupine.Unknown:
			return errUndecided
		}
	}
	return nil
}

// effect gives the values that a register may have after a call, and none if the call is impossible.
type effect func(value string) []string

func call(s span, e effect) porcupine.Operation {
	return porcupine.Operation{Input: e, Call: s.began.UnixNano(), Return: s.ended.UnixNano()}
}

func (e event) apply(value string) []string {
	switch {
	case value != e.saw:
		return nil
	case e.wrote != "":
		return []string{e.wrote}
	}
	return []string{value}
}

// settled drops each unacknowledged write that nobody saw, and ends the others when somebody first had.
// Left open, they would make the search exponential.
func settled(events []event) (known []event) {
	firstSeen := map[string]time.Time{}
	for _, e := range events {
		if seen, found := firstSeen[e.saw]; e.wrote == "" && (!found || e.ended.Before(seen)) {
			firstSeen[e.saw] = e.ended
		}
	}
	for _, e := range events {
		seen, found := firstSeen[e.wrote]
		if e.unsure && !found {
			continue
		}
		if e.unsure && seen.After(e.began) {
			e.ended = seen
		}
		known = append(known, e)
	}
	return known
}

// effect allows the values that calls saw or wrote within the source, and those of the last calls before it.
func (r rewind) effect(events []event) effect {
	// Whatever ended before the last read that preceded the source is hidden by that read.
	var hidden time.Time
	for _, e := range events {
		if e.wrote == "" && e.ended.Before(r.source.began) && e.began.After(hidden) {
			hidden = e.began
		}
	}
	possible := map[string]bool{firstValue: hidden.IsZero()}
	for _, e := range events {
		if !e.ended.Before(hidden) && e.began.Before(r.source.ended) {
			possible[cmp.Or(e.wrote, e.saw)] = true
		}
	}
	return func(value string) (next []string) {
		for earlier, allowed := range possible {
			if allowed && earlier != value {
				next = append(next, earlier)
			}
		}
		if possible[value] || !r.certain {
			next = append(next, value)
		}
		return next
	}
}
