package run

import (
	"errors"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/session"
)

func TestARefusalAfterAFirstPartIsNoRefusal(t *testing.T) {
	plans := 0
	result, err := inTurn(func() (*Result, error) {
		plans++
		if plans == 1 {
			return &Result{Plan: &plan.Plan{Stages: make([]plan.Stage, 1)}, again: true}, nil
		}
		return nil, session.Refused(errors.New("the cause"))
	})
	if err == nil || errors.Is(err, session.ErrRefused) || !strings.Contains(err.Error(), "the cause") || len(result.Plan.Stages) != 1 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestPlansThatNeverReachTheLastEnd(t *testing.T) {
	if _, err := inTurn(func() (*Result, error) { return &Result{Plan: &plan.Plan{}, again: true}, nil }); err == nil {
		t.Error("it passes for done")
	}
}
