package fleet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/installer/installer/pkg/remote"
)

const (
	// heartbeat is well inside the 12 s after which lock.sh lets a silent holder's lock lapse.
	heartbeat = 2 * time.Second
	// farewell bounds how long a release may hold up the end of a run. A lock that was not released lapses.
	farewell = 3 * time.Second
)

// Busy says that another run holds a host's lock.
type Busy struct{ Holder string }

func (b *Busy) Error() string {
	return fmt.Sprintf("another run holds the lock: %s\n  wait for it to end; the lock of a run that was killed lapses by itself", b.Holder)
}

// Lock takes the host's lock in the name of holder, and keeps it, over lost connections too, until the fleet is closed.
// It returns once no command of an earlier run is left on the host. If another run later takes over, lost is called.
func (h *Host) Lock(ctx context.Context, holder string, lost func(error)) error {
	if h.locked.Load() {
		return nil
	}
	ended, err := h.hold(ctx, holder, "first")
	if err != nil {
		return err
	}
	h.locked.Store(true)
	h.fleet.keepers.Go(func() { h.keep(ended, holder, lost) })
	return nil
}

func (h *Host) keep(ended <-chan struct{}, holder string, lost func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-h.fleet.closing
		cancel()
	}()
	for {
		<-ended
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if away, _ := h.absence.state(); away {
			continue
		}
		again, err := h.hold(ctx, holder, "again")
		_, justBack := h.absence.state()
		if busy := (*Busy)(nil); errors.As(err, &busy) && !justBack {
			lost(err)
			return
		}
		if err == nil {
			ended = again
		}
	}
}

// hold starts lock.sh and waits for its answer. The script outlives ctx, so that even an interrupted run releases the lock.
func (h *Host) hold(ctx context.Context, holder, turn string) (ended <-chan struct{}, err error) {
	session, end := context.WithCancel(context.WithoutCancel(ctx))
	beats, beat := io.Pipe()
	answers, answer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer end()
		err := h.Run(session, remote.Command{Args: h.script("", "lock", []string{h.fleet.token, holder, turn}), Stdin: beats, Stdout: answer})
		answer.CloseWithError(err)
		beats.Close()
	}()
	go h.fleet.beat(beat, done, end)

	abandon := context.AfterFunc(ctx, end)
	line, err := bufio.NewReader(answers).ReadString('\n')
	abandon()
	if line == "held\n" {
		return done, nil
	}
	end()
	answers.Close()
	<-done
	if other, busy := strings.CutPrefix(line, "busy"); busy {
		return nil, &Busy{remote.Clean(strings.TrimSpace(other))}
	}
	return nil, fmt.Errorf("taking the lock: %w", err)
}

// beat writes eight bytes a time, which is what lock.sh reads.
func (f *Fleet) beat(w io.Writer, done <-chan struct{}, end func()) {
	go func() {
		select {
		case <-f.closing:
			timer := time.AfterFunc(farewell, end)
			defer timer.Stop()
			_, _ = io.WriteString(w, "release\n") // If this fails, the lock lapses.
			<-done
		case <-done:
		}
	}()
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for n := 0; ; n++ {
		select {
		case <-done:
			return
		case <-ticker.C:
			if _, err := fmt.Fprintf(w, "%07d\n", n%1e7); err != nil {
				return
			}
		}
	}
}
