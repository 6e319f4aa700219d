package step

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// AwaitRestart waits until the host works with the files that it now has.
type AwaitRestart struct {
	// NotReady says that the node was not Ready beforehand, and need not be afterwards.
	NotReady bool
}

func (AwaitRestart) Kind() plan.Kind           { return plan.Kind{Name: "await-restart", ReadOnly: true} }
func (AwaitRestart) Describe(plan.Node) string { return "wait until it works again" }

func (a AwaitRestart) Do(ctx context.Context, t *Target) error {
	return restart{Target: t, notReady: a.NotReady}.await(ctx)
}

// restart judges a host whose programs were restarted. Its flags are those of Change.
type restart struct {
	*Target
	notReady, down, oneWay bool
	// strict says that etcd and the API server have no cause to exit.
	strict bool
}

// unhealthy is a host that did not come back. crashing names what keeps exiting, if that is the reason.
type unhealthy struct {
	error
	crashing render.Program
}

func (u *unhealthy) Unwrap() error { return u.error }

// crashLimit is how often something may start and exit before it counts as broken.
func (r restart) crashLimit(program render.Program) int {
	switch {
	case r.down:
		return 5 // It may need other masters that are being repaired too.
	case r.strict && (program == render.Etcd || program == render.APIServer):
		return 2 // The host is out of service for as long as kubelet retries them.
	}
	return 3
}

// await gives up early on a crash loop.
func (r restart) await(ctx context.Context) error {
	crashes := map[render.Program][]string{}
	var culprit, crashing render.Program
	var lost error
	err := wait.For(ctx, startLimit, func(ctx context.Context) error {
		lost = nil
		out, err := r.Host.Read(ctx, "update", r.updateArgs("look")...)
		if err != nil {
			if r.Hosts.Lost(err) {
				lost = err
			}
			return err
		}
		c := parseCondition(string(out))
		for _, pod := range c.pods {
			crashes[pod.name] = lists.Union(crashes[pod.name], pod.ended)
		}
		culprit, err = r.firstFault(ctx, c)
		exits := len(crashes[culprit])
		if culprit == render.KubeletProgram {
			exits = c.kubeletRestarts
		}
		if err != nil && exits >= r.crashLimit(culprit) {
			crashing = culprit
			return wait.Final(fmt.Errorf("%s keeps exiting as soon as it has started", culprit))
		}
		return err
	})
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case lost != nil:
		return lost
	}
	return &unhealthy{r.withLogs(ctx, err, cmp.Or(culprit, render.KubeletProgram)), crashing}
}

// firstFault goes through a host's programs in the order in which they need each other, and names the one to blame.
func (r restart) firstFault(ctx context.Context, c condition) (render.Program, error) {
	if !c.kubeletActive {
		return render.KubeletProgram, errors.New("kubelet does not run")
	}
	for _, pod := range c.pods {
		if pod.stale {
			return render.KubeletProgram, fmt.Errorf("the old %s still runs", pod.name)
		}
		if err := r.podWorks(ctx, pod, c.certificate); err != nil {
			return pod.name, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return render.KubeletProgram, r.Nodes.ReportedSince(ctx, r.Node.Name, c.restarted, !r.notReady)
}

func (r restart) podWorks(ctx context.Context, pod staticPod, certificate []byte) error {
	if !pod.runs {
		return fmt.Errorf("%s does not run", pod.name)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if pod.name == render.APIServer {
		// It is ready only with a working etcd, so that needs no check of its own.
		if err := r.Masters.Presents(ctx, r.Node, certificate); err != nil {
			return err
		}
		if err := r.Masters.Ready(ctx, r.Node); err != nil {
			return err
		}
		r.Masters.Add(r.Node)
	}
	if address := pod.listener(); address != "" {
		conn, err := r.Host.DialContext(ctx, "tcp", address)
		if err != nil {
			return fmt.Errorf("%s does not listen at %s", pod.name, address)
		}
		defer conn.Close()
		// Its port is open before it has read all its settings, and a handshake ends only afterwards. Nothing is sent over this.
		if tls.Client(conn, &tls.Config{InsecureSkipVerify: true}).HandshakeContext(ctx) != nil {
			return fmt.Errorf("%s does not answer at %s", pod.name, address)
		}
	}
	return nil
}

// staysOn says whether a failed update brought an etcd that has run. It may have moved the data on, and the old one would refuse that.
func (r restart) staysOn(failure error) bool {
	host, ok := errors.AsType[*unhealthy](failure)
	return r.oneWay && ok && host.crashing != render.Etcd
}

// rollBack returns nil if the host works with its old files again.
func (r restart) rollBack(ctx context.Context, cause error) error {
	if ctx.Err() != nil || r.Hosts.Lost(cause) {
		return cause
	}
	if r.staysOn(cause) {
		return fmt.Errorf("%w\n  the new etcd stays, since the old one may not be able to read its data", cause)
	}
	wait.Report(ctx, "putting the old files back")
	err := followJournal(ctx, r.Target, journal.undo)
	if err == nil && !r.down {
		err = r.await(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w\n  putting its old files back did not help: %s", cause, err.Error())
	}
	return nil
}

// awaitLeader waits until one controller manager has led for a while. A manager starts its controllers only when it
// leads, so a setting that they refuse shows only once no manager is left with the old ones.
func awaitLeader(ctx context.Context, t *Target) error {
	const steady, changesAllowed = 8 * time.Second, 3
	var leader string
	var since time.Time
	changes := -1
	err := wait.For(ctx, verifyLimit, func(ctx context.Context) error {
		holder, renewed, err := t.System.Leader(ctx, string(render.ControllerManager))
		if err != nil {
			return err
		}
		if holder != leader {
			leader, since, changes = holder, renewed, changes+1
		}
		switch {
		case changes > changesAllowed:
			return wait.Final(errors.New("each kube-controller-manager exits as soon as it leads"))
		case renewed.Sub(since) < steady:
			return errors.New("no kube-controller-manager has led for long yet")
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		return t.withLogs(ctx, err, render.ControllerManager)
	}
	return err
}
