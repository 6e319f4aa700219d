package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/installer/installer/runtime/internal/plan"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// action counts against the concurrency if it is true.
type action bool

func (a action) Kind() plan.Kind         { return plan.Kind{Name: "work", Bounded: bool(a)} }
func (action) Describe(plan.Node) string { return "install " }

func step(name string) plan.Step { return plan.Node{ID: name}.Step(action(true)) }

func lane(names ...string) plan.Lane {
	l := plan.Lane{Name: names[0]}
	for _, name := range names {
		l.Steps = append(l.Steps, step(name))
	}
	return l
}

// stepper holds each step until the test ends it.
type stepper struct {
	*testing.T
	mu      sync.Mutex
	running map[string]chan error
	result  chan error
}

func start(ctx context.Context, t *testing.T, concurrency int, stages ...[]plan.Lane) *stepper {
	s, p := &stepper{T: t, running: map[string]chan error{}, result: make(chan error, 1)}, &plan.Plan{}
	for _, lanes := range stages {
		p.Stages = append(p.Stages, plan.Stage{Lanes: lanes})
	}
	e := Engine{Concurrency: concurrency, Begin: func(string) {}, Do: func(ctx context.Context, _ string, step plan.Step) error {
		end := make(chan error)
		s.mu.Lock()
		s.running[step.Node.ID] = end
		s.mu.Unlock()
		select {
		case err := <-end:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
	go func() { s.result <- e.Run(ctx, p) }()
	return s
}

func (s *stepper) now() (names []string) {
	synctest.Wait()
	for name := range s.running {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// end checks which steps run, and ends one of them.
func (s *stepper) end(running, name string, err error) {
	s.Helper()
	if got := fmt.Sprint(s.now()); got != "["+running+"]" {
		s.Fatalf("%s run, want [%s]", got, running)
	}
	end := s.running[name]
	delete(s.running, name)
	end <- err
}

func TestStepsWaitForTheirLaneTheirNeedsAndTheirStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lane("b1", "b2")
		b.Steps[1].Needs = []plan.Ref{step("a2").Ref(), step("not planned").Ref()}
		s := start(t.Context(), t, 8, []plan.Lane{lane("a1", "a2"), b}, []plan.Lane{lane("c")})
		s.end("a1 b1", "b1", nil)
		s.end("a1", "a1", nil)
		s.end("a2", "a2", nil)
		s.end("b2", "b2", nil)
		s.end("c", "c", nil)
		if err := <-s.result; err != nil {
			t.Fatal(err)
		}
	})
}

func TestAFailureStopsItsLaneWhatNeedsItAndLaterStages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		needs, after, broken := lane("needs"), lane("after"), errors.New("disk full")
		needs.Steps[0].Needs, after.Steps[0].After = []plan.Ref{step("a2").Ref()}, []plan.Ref{step("a2").Ref()}
		s := start(t.Context(), t, 8, []plan.Lane{lane("a1", "a2"), needs, after, lane("b1", "b2")}, []plan.Lane{lane("later")})
		s.end("a1 b1", "a1", broken)
		s.end("after b1", "after", nil)
		s.end("b1", "b1", nil)
		s.end("b2", "b2", broken)
		var f *Failures
		if err := <-s.result; !errors.As(err, &f) || len(f.Failed) != 2 || !errors.Is(f.Failed[0], broken) || !slices.Equal(f.HeldUp, []string{"needs"}) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestConcurrencyBoundsWorkButNotWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waiting := lane("z")
		waiting.Steps[0].Action = action(false)
		s := start(t.Context(), t, 2, []plan.Lane{lane("a"), lane("b"), lane("c"), lane("d"), waiting})
		for _, want := range []int{3, 3, 3, 2, 1} {
			running := s.now()
			if len(running) != want || running[want-1] != "z" {
				t.Fatalf("%v run, want %d with z", running, want)
			}
			text := fmt.Sprint(running)
			s.end(text[1:len(text)-1], running[0], nil)
		}
		if err := <-s.result; err != nil {
			t.Fatal(err)
		}
	})
}

func TestCancellingStartsNothingMoreAndGivesTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		s, cause := start(ctx, t, 1, []plan.Lane{lane("a1", "a2"), lane("b1", "b2")}, []plan.Lane{lane("c")}), errors.New("lost the lock")
		before := s.now()
		cancel(cause)
		if err := <-s.result; !errors.Is(err, cause) || !slices.Equal(s.now(), before) {
			t.Fatalf("got %v, and %v started", err, s.now())
		}
	})
}

func TestAFailedRunKeepsTheCauseOfEveryLane(t *testing.T) {
	causes := map[string]error{"a": errors.New("disk full"), "b": errors.New("unreachable")}
	e := Engine{Begin: func(string) {}, Do: func(_ context.Context, lane string, _ plan.Step) error { return causes[lane] }}
	err := e.Run(t.Context(), &plan.Plan{Stages: []plan.Stage{{Lanes: []plan.Lane{lane("a"), lane("b")}}}})
	if !errors.Is(err, causes["a"]) || !errors.Is(err, causes["b"]) {
		t.Errorf("a cause is lost from %v", err)
	}
}
