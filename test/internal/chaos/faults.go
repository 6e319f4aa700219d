package chaos

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// blow is a fault that has struck. It has no end while it lasts.
type blow struct {
	Fault
	span
	inMidRun bool
	// left is the fingerprint of the damaged file.
	left string
}

func (b *blow) lasts() bool { return b.ended.IsZero() }

func (b *blow) isOver() bool {
	return time.Since(b.began) > time.Duration(b.For-min(b.At, 0))*time.Second
}

func (f Fault) blocks(from, to Host) bool {
	return f.Host == from && f.Peer == to || f.Kind == partition && f.Host == to && f.Peer == from
}

// losesData says whether the host's etcd may have lost what it had acknowledged.
func (b *blow) losesData() bool {
	return b.Kind == wipedDisk || b.Kind == lostEtcd || strings.HasPrefix(b.Target, "/var/lib/etcd/")
}

//go:embed damage.sh
var damageScript string

// striker does the harm, and lifts it.
type striker struct {
	*site
	planted *planted
	blows   []*blow
	// halfDone is the failure of a fault that has left the lab in an unknown state.
	halfDone error
}

var errNoRun = errors.New("no command runs")

// strike fails if there is nothing to harm, as when the host is off or runs no such process.
func (s *striker) strike(ctx context.Context, f Fault, run *os.Process) (*blow, error) {
	b := &blow{Fault: f, span: span{began: time.Now()}, inMidRun: run != nil}
	if slices.ContainsFunc(s.blows, func(o *blow) bool {
		return o.lasts() && o.Kind == f.Kind && o.Host == f.Host && o.Peer == f.Peer && o.Target == f.Target
	}) {
		return nil, errors.New("it is in force already")
	}
	if f.Kind.hitsRun() && run == nil {
		return nil, errNoRun
	}
	if err := s.inflict(ctx, b, run); err != nil {
		return nil, err
	}
	if !f.Kind.ends() {
		b.ended = time.Now()
	}
	s.blows = append(s.blows, b)
	return b, nil
}

func (s *striker) inflict(ctx context.Context, b *blow, run *os.Process) (err error) {
	switch b.Kind {
	case powerCut:
		err = s.do(ctx, "stop", b.Host)
	case isolation:
		err = s.do(ctx, "cut", b.Host)
	case partition:
		err = errors.Join(s.do(ctx, "block", b.Host, b.Peer), s.do(ctx, "block", b.Peer, b.Host))
	case oneWay:
		err = s.do(ctx, "block", b.Host, b.Peer)
	case fullDisk:
		err = s.do(ctx, "fill", b.Host)
	case wipedDisk:
		if err = errors.Join(s.do(ctx, "wipe", b.Host), s.planted.plantFiles(ctx, b.Host)); err != nil {
			s.halfDone = err
		}
	case lostEtcd:
		_, err = s.sh(ctx, b.Host, "pkill -STOP -x etcd; rm -r /var/lib/etcd/member || true; pkill -KILL -x etcd")
	case frozenProcess:
		_, err = s.sh(ctx, b.Host, `pkill -STOP -x "$1"`, b.Target)
	case killedProcess:
		_, err = s.sh(ctx, b.Host, `pkill -KILL -x "$1"`, b.Target)
	case killedRun:
		err = run.Kill()
	case stoppedRun:
		err = run.Signal(os.Interrupt)
	case frozenRun:
		err = run.Signal(syscall.SIGSTOP)
	default:
		err = s.damage(ctx, b)
	}
	return err
}

func (s *striker) damage(ctx context.Context, b *blow) error {
	if b.Target == "" {
		listed, err := s.sh(ctx, b.Host, damageScript, "list", string(b.Host))
		files := strings.Fields(listed)
		if len(files) == 0 {
			return errors.Join(errors.New("it has no file of the installer's"), err)
		}
		b.Target = files[b.Pick%len(files)]
	}
	foreign := s.planted.newPath(b.Host)
	if _, err := s.sh(ctx, b.Host, damageScript, string(b.Kind), b.Target, foreign); err != nil {
		return err
	}
	// etcd itself writes through a link to its database.
	if (b.Kind == linkToCopy || b.Kind == linkToForeign) && !b.losesData() {
		s.planted.note(b.Host, foreign)
	}
	b.left = fingerprint(s.file(b.Host, b.Target))
	return nil
}

// lift ends a fault. A process that has gone meanwhile needs no waking.
func (s *striker) lift(ctx context.Context, b *blow, run *os.Process) (err error) {
	switch b.Kind {
	case powerCut:
		err = s.do(ctx, "start", b.Host)
	case isolation:
		err = s.do(ctx, "heal", b.Host)
	case partition, oneWay:
		for _, way := range [][2]Host{{b.Host, b.Peer}, {b.Peer, b.Host}} {
			if !slices.ContainsFunc(s.blows, func(o *blow) bool { return o != b && o.lasts() && o.blocks(way[0], way[1]) }) {
				err = errors.Join(err, s.do(ctx, "unblock", way[0], way[1]))
			}
		}
	case fullDisk:
		err = s.do(ctx, "free", b.Host)
	case frozenProcess:
		_, _ = s.sh(ctx, b.Host, `pkill -CONT -x "$1"`, b.Target)
	case frozenRun:
		_ = run.Signal(syscall.SIGCONT)
	}
	b.ended = time.Now()
	if err != nil {
		return fmt.Errorf("cannot end the %s: %w", b.Fault, err)
	}
	return nil
}
