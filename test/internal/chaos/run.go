package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/installer/installer/test/internal/lab"
)

// Options says what to run, and with what.
type Options struct {
	Site lab.Site
	// Lab and Installer are programs, and Dir gets the schedule and the logs.
	Lab, Installer, Dir string
	Rounds              iter.Seq[Round]
	// Length is the time after which no further round begins. Zero is no limit.
	Length time.Duration
	// Keep ends the run at the first violation, and leaves its lab up.
	Keep bool
	Out  io.Writer
}

// Run plays the rounds, replacing any lab that is up. It makes a new cluster only after one could not be brought back.
func Run(ctx context.Context, o Options) (Counts, error) {
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return Counts{}, err
	}
	j := &journal{out: o.Out, dir: o.Dir, began: time.Now(),
		counts: Counts{Operations: map[string]int{}, Faults: map[FaultKind]int{}, Violations: map[Invariant]int{}}}
	u := user{site: &site{Site: o.Site, program: o.Lab}, installer: o.Installer, clusterfile: "Clusterfile"}
	err := playAll(ctx, o, u, j)
	j.counts.Took = time.Since(j.began)
	if !o.Keep || err == nil && !j.counts.Violated() {
		err = errors.Join(err, u.do(context.WithoutCancel(ctx), "down"))
	}
	fmt.Fprintf(o.Out, "\nTo replay it: make chaos CHAOS='--schedule %s'\n", j.schedulePath())
	return j.counts, errors.Join(err, j.failure)
}

func playAll(ctx context.Context, o Options, u user, j *journal) (err error) {
	var c *cluster
	for r := range o.Rounds {
		if o.Length > 0 && time.Since(j.began) > o.Length {
			return nil
		}
		if c == nil || c.shape.String() != r.Before.String() {
			j.printf("making a cluster: %s", r.Before)
			j.counts.Clusters++
			if c, err = newCluster(ctx, u, r.Before); err != nil {
				return err
			}
		}
		j.begin(r)
		earlier, calls := j.counts.spoilers(), c.history.acknowledged()
		played, err := playRound(ctx, c, r, j)
		j.save(played)
		j.counts.ClientCalls += c.history.acknowledged() - calls
		if err != nil || o.Keep && j.counts.Violated() {
			return err
		}
		if j.counts.spoilers() > earlier {
			if _, err := u.run(ctx, "support --timeout 30s --out FILE", filepath.Join(j.roundDir(), "support.tar.gz")); err != nil {
				return err
			}
			c = nil
		}
	}
	return nil
}

// spoilers counts the violations after which a cluster is of no further use.
func (c Counts) spoilers() int { return c.Violations[wayBack] + c.Violations[linearizable] }
