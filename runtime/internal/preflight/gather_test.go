package preflight

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/pkg/remote"
)

// fakeShell is a healthy host, and records the scripts that it runs.
type fakeShell struct {
	output     string
	down       bool
	afterProbe func()
	ran        []string
	trials     int
}

func (f *fakeShell) Run(ctx context.Context, c remote.Command) error {
	f.ran = append(f.ran, strings.TrimPrefix(c.Args[3], "preflight-"))
	if f.down || ctx.Err() != nil {
		return errors.New("connection lost")
	}
	switch c.Args[3] {
	case "preflight-probe":
		fmt.Fprintf(c.Stdout, "%sclock %d\n", f.output, time.Now().Unix())
		for _, arg := range c.Args {
			if ports, ok := strings.CutPrefix(arg, "listen="); ok {
				for p := range strings.FieldsSeq(ports) {
					fmt.Fprintln(c.Stdout, "listening", p)
				}
			}
		}
		if f.afterProbe != nil {
			f.afterProbe()
		}
	case "preflight-connect":
		input, _ := io.ReadAll(c.Stdin)
		for line := range strings.Lines(string(input)) {
			f.trials++
			fmt.Fprintln(c.Stdout, "result", strings.Fields(line)[0], "ok")
		}
	case "preflight-stop":
		fmt.Fprintln(c.Stdout, "stopped 8472/udp\nreceived 8472/udp")
	default:
		return errors.New("unknown script")
	}
	fmt.Fprintln(c.Stdout, "end")
	return nil
}

func fakeHosts(t *testing.T, masters, workers int) (hosts []Host, shells []*fakeShell) {
	for i := range masters + workers {
		name := fmt.Sprint("m", i+1)
		if i >= masters {
			name = fmt.Sprint("n", i-masters+1)
		}
		host, shell := testHost(name, i+1), &fakeShell{output: healthyOutput(t)}
		host.Shell = shell
		hosts, shells = append(hosts, host), append(shells, shell)
	}
	return hosts, shells
}

func TestAWorkersShareDoesNotGrowWithTheCluster(t *testing.T) {
	for _, concurrency := range []int{0, 1, 16} {
		hosts, shells := fakeHosts(t, 3, 100)
		expect(t, Run(t.Context(), testCluster(t, "", ""), hosts, concurrency), "")
		for i, shell := range shells {
			if list(shell.ran) != "probe, connect, stop" || len(shell.ran) != 3 || (i >= 3 && shell.trials != 5) {
				t.Fatalf("%s ran %v with %d trials", hosts[i].Label, shell.ran, shell.trials)
			}
		}
	}
}

func TestANewWorkerIsNotHeldUpByOtherHosts(t *testing.T) {
	hosts, shells := fakeHosts(t, 3, 2)
	for i := range 4 {
		hosts[i].Examine = false
	}
	shells[0].down, hosts[1].Shell = true, nil
	expect(t, Run(t.Context(), testCluster(t, "", ""), hosts, 2), "")
	if list(shells[2].ran) != "probe, connect" || shells[3].ran != nil {
		t.Errorf("the live master ran %v and the old worker %v", shells[2].ran, shells[3].ran)
	}
}

func TestAHostThatCannotBeCheckedDoesNotPass(t *testing.T) {
	hosts, shells := fakeHosts(t, 1, 1)
	shells[1].down = true
	expect(t, Run(t.Context(), testCluster(t, "", ""), hosts, 2), "n1 fail programs: the checks could not run: connection lost")
}

func TestListenersAreStoppedAfterAnInterrupt(t *testing.T) {
	hosts, shells := fakeHosts(t, 1, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	shells[1].afterProbe = cancel
	Run(ctx, testCluster(t, "", ""), hosts, 1)
	for _, shell := range shells {
		if list(shell.ran) != "probe, stop" {
			t.Errorf("ran %v", shell.ran)
		}
	}
}
