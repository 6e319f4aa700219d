package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	// A round is lost once so many commands have run since its last fault, over so long a time. Kubernetes' own back-off is 5 minutes.
	mostCommands = 12
	patience     = 6 * time.Minute
	// pause is what an operator waits before the next try.
	pause = 8 * time.Second
)

// play is one round in progress.
type play struct {
	Round
	cluster *cluster
	journal *journal
	striker striker
	judge   judge
	// pending are the faults that have yet to strike, and elapsed is the time that commands have run.
	pending []Fault
	elapsed time.Duration
}

// playRound returns the round with the files that its faults chose, for a replay.
func playRound(ctx context.Context, c *cluster, r Round, j *journal) (Round, error) {
	r.Faults = slices.Clone(r.Faults)
	p := &play{Round: r, cluster: c, journal: j, striker: striker{site: c.site, planted: c.planted}, pending: r.Faults}
	p.judge = judge{Round: r, cluster: c, journal: j, striker: &p.striker, began: time.Now()}
	stop := c.watch(ctx)
	recovered, err := p.operate(ctx)
	if recovered {
		p.judge.recovery(ctx)
	}
	stop()
	if err = errors.Join(err, ctx.Err(), p.striker.halfDone); err == nil {
		err = p.judge.round()
	}
	c.shape = r.After
	return r, err
}

// operate runs commands until the operator is content, or gives up.
func (p *play) operate(ctx context.Context) (recovered bool, err error) {
	if err := p.prepare(ctx); err != nil {
		return false, err
	}
	op := operator{goal: p.Operation.Command, tried: map[string]int{}}
	calmSince, calmCommands := time.Now(), 0
	for command, first := op.goal, true; ctx.Err() == nil; first = false {
		last, underFaults, err := p.run(ctx, command, first)
		if err != nil {
			return false, err
		}
		if first && p.Stale != nil {
			op.goal, last = status, outcome{code: done}
		}
		if calmCommands++; underFaults {
			calmSince, calmCommands = time.Now(), 0
		}
		op.mayRestore = p.judge.dataLost()
		command = op.next(last, underFaults)
		switch {
		case command == "" && len(p.pending) == 0:
			return true, nil
		case command == "":
			command, p.elapsed = status, time.Duration(p.pending[0].At)*time.Second
			p.strikeDue(ctx, nil)
		case calmCommands >= mostCommands && time.Since(calmSince) > patience, calmCommands > 0 && time.Since(calmSince) > 3*patience:
			p.journal.violation(wayBack, "%d commands in %s did not bring the cluster back", calmCommands, time.Since(calmSince).Round(time.Second))
			return false, nil
		case last.code != done:
			sleep(ctx, pause)
		}
		if op.goal == status {
			if err := p.cluster.write("Clusterfile", p.After); err != nil {
				return false, err
			}
		}
	}
	return false, nil
}

// prepare edits the file as an operator would, and strikes with the faults that come before the command.
func (p *play) prepare(ctx context.Context) error {
	edited := p.After
	edited.Masters, edited.Workers = p.Before.Masters, p.Before.Workers
	err := errors.Join(p.cluster.write("Clusterfile", edited), p.cluster.write("Clusterfile.rival", p.Before))
	if p.Stale != nil {
		err = errors.Join(err, p.cluster.write("Clusterfile.stale", *p.Stale))
	}
	for len(p.pending) > 0 && p.pending[0].At < 0 {
		p.elapsed = time.Duration(p.pending[0].At) * time.Second
		p.strikeDue(ctx, nil)
		until := 0
		if len(p.pending) > 0 {
			until = min(p.pending[0].At, 0)
		}
		sleep(ctx, time.Duration(until)*time.Second-p.elapsed)
	}
	p.elapsed = 0
	return err
}

// run runs one command while faults strike and end, and has it judged under those that still last.
func (p *play) run(ctx context.Context, command string, first bool) (o outcome, underFaults bool, err error) {
	u, file := p.cluster.user, p.cluster.backups[len(p.cluster.backups)-1].file
	if first && p.Stale != nil {
		u.clusterfile = "Clusterfile.stale"
	}
	if strings.HasPrefix(command, "backup") {
		file = fmt.Sprintf("round-%d.backup", p.Number)
	}
	before := p.cluster.footprint(ctx)
	run, err := u.start(ctx, command, file)
	if err != nil {
		return o, false, err
	}
	rival := make(chan outcome, 1)
	if first && p.Rival != nil {
		go func() { rival <- p.runRival(ctx) }()
	} else {
		close(rival)
	}
	if o, err = p.attend(ctx, run); err != nil {
		return o, false, err
	}
	p.journal.command(o, u.clusterfile)
	// What a second operator has changed cannot be told from what the first has.
	alone := true
	if other, ran := <-rival; ran {
		p.journal.command(other, "Clusterfile.rival")
		p.judge.ending(other, false)
		alone = other.code == refused
	}
	p.judge.command(ctx, o, file, before, alone)
	underFaults = slices.ContainsFunc(p.striker.blows, func(b *blow) bool { return b.lasts() || b.ended.After(o.began) })
	// Faults that status takes for harmless have nothing more to show.
	over := func(b *blow) bool { return b.Kind.hitsRun() || o.command == status && o.code == done || b.isOver() }
	return o, underFaults || !alone, p.liftIf(ctx, run.process, over)
}

func (p *play) runRival(ctx context.Context) outcome {
	u := p.cluster.user
	u.state, u.clusterfile = "rival-state", "Clusterfile.rival"
	sleep(ctx, time.Duration(p.RivalAt)*time.Second)
	o, err := u.run(ctx, p.Rival.Command, "")
	if err != nil {
		return outcome{command: p.Rival.Command, output: err.Error(), code: -1}
	}
	return o
}

// attend waits for the command's end.
func (p *play) attend(ctx context.Context, run running) (outcome, error) {
	earlier, tick := p.elapsed, time.NewTicker(200*time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case o := <-run.ended:
			return o, nil
		case <-tick.C:
		}
		p.elapsed = earlier + time.Since(run.began)
		p.strikeDue(ctx, run.process)
		if err := p.liftIf(ctx, run.process, (*blow).isOver); err != nil {
			return outcome{}, err
		}
	}
}

func (p *play) strikeDue(ctx context.Context, run *os.Process) {
	for ; len(p.pending) > 0 && time.Duration(p.pending[0].At)*time.Second <= p.elapsed; p.pending = p.pending[1:] {
		b, err := p.striker.strike(ctx, p.pending[0], run)
		if err != nil {
			p.journal.missed(p.pending[0], err)
			continue
		}
		p.pending[0] = b.Fault
		p.journal.fault(b.Fault)
	}
}

func (p *play) liftIf(ctx context.Context, run *os.Process, over func(*blow) bool) (err error) {
	for _, b := range p.striker.blows {
		if b.lasts() && over(b) {
			err = errors.Join(err, p.striker.lift(ctx, b, run))
			p.journal.printf("ended: %s", b.Fault)
		}
	}
	return err
}
