package preflight

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/wait"
	"github.com/installer/installer/templates"
)

// timeouts bound a survey's commands, and the life of listeners that nobody comes to stop.
type timeouts struct{ command, stop, listeners time.Duration }

const (
	// trialAllowance is a trial's share of the time that a batch of unanswered ones takes.
	trialAllowance = 60 * time.Millisecond
	outputLimit    = 4 << 20
)

// gather works in three rounds. Listeners outlive the first round's command, so no host
// holds a session while it waits for another, and any concurrency makes progress.
func (s *survey) gather(ctx context.Context, concurrency int) {
	token := rand.Text()
	lifetime := s.timeouts.listeners + time.Duration(len(s.hosts)/concurrency)*10*time.Second
	round := func(work func(*subject)) {
		wait.Each(ctx, concurrency, s.hosts, func(_ context.Context, h *subject) { work(h) })
	}

	anyHost := slices.ContainsFunc(s.hosts, func(h *subject) bool { return h.Examine })
	anyMaster := slices.ContainsFunc(s.hosts, func(h *subject) bool { return h.Examine && h.Master })
	round(func(h *subject) {
		// Workers have no ports to try on each other, so new workers leave the old ones alone.
		if h.Examine || anyMaster || (anyHost && h.Master) {
			h.facts, h.err = s.probe(ctx, h, token, lifetime)
		}
	})
	s.planTrials()
	round(func(h *subject) { h.connect(ctx, s.timeouts.command) })
	round(func(h *subject) {
		// A probe that failed may have started listeners first.
		if len(s.listenOn(h)) > 0 && (h.facts == nil || len(h.facts.listening) > 0) {
			h.stopListeners(ctx, s.timeouts.stop, token)
		}
	})
}

// listenOn is empty wherever the cluster's own programs may be about to bind the ports.
func (s *survey) listenOn(h *subject) []port {
	if !h.Examine || h.Claimed || len(h.NodeIP) == 0 || len(s.hosts) < 2 || s.ignores("reachability") {
		return nil
	}
	return sharedPorts(s.spec, h.Master)
}

func (h *subject) address() string {
	if len(h.NodeIP) == 0 {
		return ""
	}
	return h.NodeIP[0].String()
}

func probeScript() string {
	return "firewall() (\n" + templates.Text("scripts/firewall.sh") + ")\n" +
		"stop_listeners() (\n" + templates.Text("scripts/preflight-stop.sh") + ")\n" +
		"sysctl_files() (\n" + templates.Text("scripts/preflight-sysctl.sh") + ")\n" +
		"host_setup() (\n" + templates.Text("scripts/preflight-host.sh") + ")\n" +
		templates.Text("scripts/preflight-probe.sh")
}

func (s *survey) probe(ctx context.Context, h *subject, token string, lifetime time.Duration) (*facts, error) {
	role := "blank"
	if !h.Examine {
		role = "peer"
	} else if h.Claimed {
		role = "claimed"
	}
	args := []string{
		"role=" + role,
		"address=" + h.address(),
		"interface=" + h.Interface,
		"token=" + token,
		"lifetime=" + strconv.Itoa(int(lifetime.Seconds())),
		"ports=" + strings.Join(words(boundPorts(s.spec, h.Master)), " "),
		"listen=" + strings.Join(words(s.listenOn(h)), " "),
		"programs=" + strings.Join(append(neededPrograms(), "iptables", "nft", "modprobe", "ctr", "restorecon", "bash"), " "),
		"existing=" + strconv.FormatBool(s.spec.Containerd.Existing),
	}
	// A peer's firewall matters only if the installer is to open it: a trial that it stops is then no fault.
	if h.Examine || s.spec.Preflight.OpenFirewall {
		args = append(args, "openings="+strings.Join(openings(s.spec, h.Master), " "))
	}
	if path := h.resolvConf(); path != defaultResolvConf {
		args = append(args, "resolver="+path)
	}
	for _, dir := range dataDirs(s.spec, h.Master) {
		args = append(args, "dir."+dir.name+"="+dir.path)
	}
	if h.Examine {
		args = append(args, s.setupArgs(h)...)
	}
	asked := time.Now()
	output, err := h.run(ctx, s.timeouts.command, nil, probeScript(), "preflight-probe", args...)
	answered := time.Now()
	if err != nil {
		return nil, err
	}
	f, err := parseFacts(output)
	if err != nil {
		return nil, err
	}
	f.asked, f.answered = asked, answered
	return f, nil
}

func (h *subject) connect(ctx context.Context, limit time.Duration) {
	if len(h.trials) == 0 {
		return
	}
	var input strings.Builder
	for id, t := range h.trials {
		fmt.Fprintln(&input, id, t.request())
	}
	limit += time.Duration(len(h.trials)) * trialAllowance
	output, err := h.run(ctx, limit, strings.NewReader(input.String()), templates.Text("scripts/preflight-connect.sh"), "preflight-connect")
	if err == nil {
		parseOutcomes(output, h.trials)
	}
}

// stopListeners runs after an interrupt too.
func (h *subject) stopListeners(ctx context.Context, limit time.Duration, token string) {
	output, err := h.run(context.WithoutCancel(ctx), limit, nil, templates.Text("scripts/preflight-stop.sh"), "preflight-stop", h.address(), token)
	if err == nil {
		h.after, _ = parseAftermath(output) // judgePorts reports a nil aftermath
	}
}

func (h *subject) run(ctx context.Context, limit time.Duration, stdin io.Reader, script, name string, args ...string) (string, error) {
	if h.Shell == nil {
		return "", errors.New("there is no connection to the host")
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := ctx.Err(); err != nil {
		return "", err
	}
	var output cappedText
	err := h.Shell.Run(ctx, remote.Command{Args: append([]string{"sh", "-c", script, name}, args...), Stdin: stdin, Stdout: &output})
	return output.text.String(), err
}

// cappedText drops what comes after outputLimit.
type cappedText struct{ text strings.Builder }

func (c *cappedText) Write(p []byte) (int, error) {
	c.text.Write(p[:min(len(p), outputLimit-c.text.Len())])
	return len(p), nil
}
