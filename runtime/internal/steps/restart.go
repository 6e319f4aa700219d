package steps

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// crashLimit is how often something may start and end before it counts as broken.
// etcd and the API server have no cause to end in an update, and the host is out of service for as long as kubelet retries them.
func crashLimit(s plan.Step, program render.Program) int {
	switch core := program == render.Etcd || program == render.APIServer; {
	case s.Down:
		return 5 // It may need other masters that are being repaired too.
	case core && (s.Action == plan.Update || s.Action == plan.RunHook):
		return 2
	}
	return 3
}

// condition is what "update.sh look" printed.
type condition struct {
	kubeletActive   bool
	kubeletRestarts int
	// restarted is when the installer last restarted kubelet, on the host's clock.
	restarted   time.Time
	certificate []byte
	pods        []staticPod
}

type staticPod struct {
	name render.Program
	// stale says that a container of an earlier manifest still runs, and runs that one of the present manifest does.
	stale, runs bool
	// ended are the containers that have started and ended since the change.
	ended []string
	// address and port are the manifest's flags, if it has them. After a rollback they are not those of the settings.
	address, port string
}

// listener is where the controller manager or the scheduler listens. It is empty for any other pod.
func (p staticPod) listener() string {
	return render.ListenerOf(p.name, p.address, p.port)
}

func parseCondition(out string) (c condition) {
	for line := range strings.Lines(out) {
		words := append(strings.Fields(line), "", "", "", "")
		switch kind, last := words[0], len(c.pods)-1; {
		case kind == "kubelet" && words[1] == "ActiveState":
			c.kubeletActive = words[2] == "active"
		case kind == "kubelet" && words[1] == "NRestarts":
			c.kubeletRestarts, _ = strconv.Atoi(words[2]) // An old systemd does not count.
		case kind == "kubelet" && words[1] == "Restarted":
			seconds, _ := strconv.ParseInt(words[2], 10, 64) // Never is long ago.
			c.restarted = time.Unix(seconds, 0)
		case kind == "certificate":
			c.certificate, _ = base64.StdEncoding.DecodeString(words[1]) // A damaged one matches nothing.
		case kind == "pod":
			c.pods = append(c.pods, staticPod{name: render.Program(words[1])})
		case last < 0:
		case kind == "bind-address":
			c.pods[last].address = words[1]
		case kind == "secure-port":
			c.pods[last].port = words[1]
		case kind != "container":
		case words[2] == "running" && words[3] == "stale":
			c.pods[last].stale = true
		case words[2] == "running":
			c.pods[last].runs = true
		case words[3] == "new":
			c.pods[last].ended = append(c.pods[last].ended, words[1])
		}
	}
	return c
}

// unhealthy is a host that did not come back. crashing names what keeps ending, if that is the reason.
type unhealthy struct {
	error
	crashing render.Program
}

func (u *unhealthy) Unwrap() error { return u.error }

// awaitRestart waits until the host works with the files that it now has, and gives up early on a crash loop.
func (r *Runner) awaitRestart(ctx context.Context, s plan.Step) error {
	crashes := map[render.Program]map[string]bool{}
	var culprit, crashing render.Program
	var lost error
	err := wait.For(ctx, startLimit, func(ctx context.Context) error {
		out, err := r.host(s).Read(ctx, "update", "look", r.files.Spec.DataDirs.Installer, s.Node.Name)
		if lost = nil; err != nil {
			if fleet.Passing(err) {
				lost = err
			}
			return err
		}
		c := parseCondition(string(out))
		for _, pod := range c.pods {
			if crashes[pod.name] == nil {
				crashes[pod.name] = map[string]bool{}
			}
			for _, id := range pod.ended {
				crashes[pod.name][id] = true
			}
		}
		culprit, err = r.firstFault(ctx, s, c)
		ends := len(crashes[culprit])
		if culprit == "kubelet" {
			ends = c.kubeletRestarts
		}
		if err != nil && ends >= crashLimit(s, culprit) {
			crashing = culprit
			return wait.Final(fmt.Errorf("%s keeps ending as soon as it has started", culprit))
		}
		return err
	})
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case lost != nil:
		return lost
	}
	return &unhealthy{r.withLogs(ctx, s, err, cmp.Or(culprit, render.KubeletProgram)), crashing}
}

// firstFault goes through a host's programs in the order in which they need each other, and names the one to blame.
func (r *Runner) firstFault(ctx context.Context, s plan.Step, c condition) (render.Program, error) {
	if !c.kubeletActive {
		return "kubelet", errors.New("kubelet does not run")
	}
	for _, pod := range c.pods {
		if pod.stale {
			return "kubelet", fmt.Errorf("the old %s still runs", pod.name)
		}
		if err := r.podWorks(ctx, s, pod, c.certificate); err != nil {
			return pod.name, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return "kubelet", r.Gateway.API.ReportedSince(ctx, s.Node.Name, c.restarted, !s.NoWait)
}

func (r *Runner) podWorks(ctx context.Context, s plan.Step, pod staticPod, certificate []byte) error {
	if !pod.runs {
		return fmt.Errorf("%s does not run", pod.name)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if pod.name == "kube-apiserver" {
		// It is ready only with a working etcd, so that needs no check of its own.
		master := r.master(s.Node)
		if err := r.Gateway.Presents(ctx, master, certificate); err != nil {
			return err
		}
		if err := r.Gateway.Ready(ctx, master); err != nil {
			return err
		}
		r.Gateway.Add(master)
	}
	if address := pod.listener(); address != "" {
		conn, err := r.host(s).DialContext(ctx, "tcp", address)
		if err != nil {
			return fmt.Errorf("%s does not listen at %s", pod.name, address)
		}
		return conn.Close()
	}
	return nil
}

// awaitLeader waits until one controller manager has led for a while. A manager starts its controllers only when it
// leads, so a setting that they refuse shows only once no manager is left with the old ones.
func (r *Runner) awaitLeader(ctx context.Context, s plan.Step) error {
	const steady, changesAllowed = 8 * time.Second, 3
	var leader string
	var since time.Time
	changes := -1
	err := wait.For(ctx, verifyLimit, func(ctx context.Context) error {
		holder, renewed, err := r.Gateway.API.Leader(ctx, "kube-controller-manager")
		if err != nil {
			return err
		}
		if holder != leader {
			leader, since, changes = holder, renewed, changes+1
		}
		switch {
		case changes > changesAllowed:
			return wait.Final(errors.New("each kube-controller-manager ends as soon as it leads"))
		case renewed.Sub(since) < steady:
			return errors.New("no kube-controller-manager has led for long yet")
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		return r.withLogs(ctx, s, err, "kube-controller-manager")
	}
	return err
}
