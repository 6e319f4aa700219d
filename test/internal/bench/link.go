package bench

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/installer/installer/test/internal/delay"
)

// link is the operator's way to the hosts. The zero value has no delay and no limit.
type link struct {
	roundTrip time.Duration
	rate      delay.Rate
}

var (
	unlimited = link{}
	distant   = link{roundTrip: 50 * time.Millisecond}
	vpn       = link{roundTrip: 30 * time.Millisecond, rate: 100}
)

// over runs f with the link in place, once a ping has shown it to be.
func (b *bench) over(ctx context.Context, k link, f func() error) error {
	if k == unlimited {
		return f()
	}
	err := b.lab.setLink(ctx, k)
	if err == nil {
		err = b.confirmDelay(ctx, k.roundTrip)
	}
	if err == nil {
		err = f()
	}
	return errors.Join(err, b.lab.setLink(ctx, unlimited))
}

func (l *runningLab) setLink(ctx context.Context, k link) error {
	l.link = k
	_, delayErr := l.ask(ctx, "delay", k.roundTrip.String())
	_, rateErr := l.ask(ctx, "rate", k.rate.String())
	return errors.Join(delayErr, rateErr)
}

var shortestPing = regexp.MustCompile(`min/avg/max/mdev = ([0-9.]+)/`)

func (b *bench) confirmDelay(ctx context.Context, roundTrip time.Duration) error {
	const slack = 5 * time.Millisecond
	out, err := b.lab.ask(ctx, "exec", "m1", "--", "ping", "-qn", "-c", "8", "-i", "0.1", "198.18.0.1")
	match := shortestPing.FindStringSubmatch(out)
	if match == nil {
		return errors.Join(fmt.Errorf("no ping crossed the delay line: %s", out), err)
	}
	if took, _ := time.ParseDuration(match[1] + "ms"); took < roundTrip || took > roundTrip+slack {
		return fmt.Errorf("the delay should be %s, and a ping took %s: try again on a quiet machine", roundTrip, took)
	}
	b.say("a ping takes %s ms", match[1])
	return nil
}

// confirmRate refuses a run that sent more than the link can carry.
func (k link) confirmRate(s Sample) error {
	if k.rate.TimeFor(s.OperatorBytes).Seconds() > s.Seconds*1.02 {
		return fmt.Errorf("the operator sent %d bytes in %.2f s, so the limit of %s was not in force", s.OperatorBytes, s.Seconds, k.rate)
	}
	return nil
}
