package problem

import (
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/installer/installer/runtime/internal/engine"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

type join struct{}

func (join) Kind() plan.Kind           { return plan.Kind{Name: "join-worker"} }
func (join) Describe(plan.Node) string { return "join" }

func TestAnErrorComesApartIntoItsCauses(t *testing.T) {
	const w1 = "w1 (192.0.2.21)"
	silent := refusal.Reasons{refusal.Access.On(w1, "no answer\n  check the cable")}
	failed := &engine.Failures{HeldUp: []string{"w2"}, Failed: []engine.Failure{{
		Lane: w1, Step: plan.Node{ID: "192.0.2.21", Node: render.Node{Name: "w1"}}.Step(join{}), Err: errors.New("it exits\n    kubelet: no\n  fix it"),
	}}}
	marked := func(err error) error { return fmt.Errorf("%w%.0w", err, errors.New("refused")) }
	for name, c := range map[string]struct {
		err  error
		want []Problem
	}{
		"reasons": {
			marked(refusal.Reasons{refusal.Quorum.Because("no quorum").Showing("m2 is off").Fix("a").Fix("b"), refusal.Check("swap").On("db", "it is on [swap]")}),
			[]Problem{{Kind: "quorum", Message: "no quorum", Details: []string{"m2 is off"}, Remedy: "a\nb"}, {Kind: "swap", Host: "db", Message: "it is on"}},
		},
		"a failed step and a host left out": {
			errors.Join(marked(failed), fmt.Errorf("%w\n  bring it back:\n    lab start", silent)),
			[]Problem{
				{Kind: "step", Host: "192.0.2.21", Node: "w1", Step: "join-worker", Message: "cannot join: it exits", Details: []string{"kubelet: no"}, Remedy: "fix it"},
				{Kind: "access", Host: "192.0.2.21", Node: "w1", Message: "no answer", Remedy: "check the cable\nbring it back:\nlab start"},
			},
		},
		"a lock": {
			marked(fmt.Errorf("db: %w", &fleet.Busy{Holder: "apply"})),
			[]Problem{{Kind: "lock", Host: "db", Message: "another run holds the lock: apply", Remedy: "wait for it to end; the lock of a run that was killed lapses by itself"}},
		},
		"only text": {
			errors.New(w1 + ": kubelet is stopped; start it: installer apply\nopen x: no such file\n  check the path\nkubeadm (amd64): gone"),
			[]Problem{
				{Host: "192.0.2.21", Node: "w1", Message: "kubelet is stopped", Remedy: "start it: installer apply"},
				{Message: "open x: no such file", Remedy: "check the path"}, {Message: "kubeadm (amd64): gone"},
			},
		},
	} {
		if got := Of(c.err, []string{"db"}); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}
