package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/installer/installer/test/internal/lab"
)

// counts are the lab's counters at one time. The hosts are in the order of runningLab.hosts, and the spares follow them.
type counts struct {
	hosts    []lab.Traffic
	operator lab.OperatorTraffic
}

func (l runningLab) count(ctx context.Context) (c counts, _ error) {
	out, err := l.ask(ctx, "traffic", "--operator")
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal([]byte(out), &c.operator); err != nil {
		return c, fmt.Errorf("reading the operator's traffic: %w", err)
	}
	out, err = l.ask(ctx, "traffic")
	for line := range strings.Lines(out) {
		var t lab.Traffic
		err = errors.Join(err, json.Unmarshal([]byte(line), &t))
		c.hosts = append(c.hosts, t)
	}
	if all := len(l.hosts) + len(l.spares); err == nil && len(c.hosts) != all {
		err = fmt.Errorf("lab traffic lists %d hosts of %d", len(c.hosts), all)
	}
	return c, err
}

// metered adds what the lab counted to the outcome of work. Nothing from before is left to be written to disk during it.
func (l *runningLab) metered(ctx context.Context, work func() (outcome, error)) (outcome, error) {
	before, err := l.count(ctx)
	if err != nil {
		return outcome{}, err
	}
	syscall.Sync()
	o, err := work()
	if err = errors.Join(err, l.hangUp(ctx)); err != nil {
		return o, err
	}
	after, err := l.count(ctx)
	if err != nil {
		return o, err
	}
	o.Size, o.Hosts = l.size(), len(l.hosts)
	o.OperatorBytes = after.operator.Sent - before.operator.Sent
	for i, h := range l.hosts {
		o.Connections = max(o.Connections, after.hosts[i].Connections-before.hosts[i].Connections)
		if h.role == "worker" {
			o.WorkerCommands = max(o.WorkerCommands, after.hosts[i].Commands-before.hosts[i].Commands)
		}
	}
	if o.Connections == 0 || o.OperatorBytes <= 0 {
		return o, errors.New("the lab counted no login or no byte from the operator, so the counts cannot be trusted")
	}
	return o, l.link.confirmRate(o.Sample)
}
