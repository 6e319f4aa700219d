package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// Command is a program to run as root, in /, with umask 022, LC_ALL=C and the
// standard PATH.
type Command struct {
	// Args reach the program unchanged. They may hold any byte but NUL. Other
	// users and sudo's log can see them, so secrets belong in Stdin.
	Args []string
	// Stdin is streamed, and may stay open. Run does not wait for a Read that blocks,
	// so one may still be under way when Run returns and the caller closes Stdin.
	Stdin io.Reader
	// Stdout and Stderr may be nil, or the same writer.
	Stdout, Stderr io.Writer
}

// Run runs a command and waits for it. A command that fails gives an *ExitError.
// When ctx ends, the session is closed and Run returns ctx's error; the command
// may live on, since sshd cannot signal what sudo started.
func (h *Host) Run(ctx context.Context, c Command) error {
	// A stream of unknown length may be what keeps the command alive.
	_, finite := c.Stdin.(interface{ Len() int })
	p, err := h.startAsRoot(ctx, c.Args, c.Stdin != nil && !finite)
	if err != nil {
		return err
	}
	defer p.abandon()
	h.log.WithField("program", c.Args[0]).Debug("started a command")

	failed := make(chan error, 3)
	go func() {
		if c.Stdin != nil {
			input := &notingReader{Reader: c.Stdin}
			// A failed write only means that the command has stopped reading.
			_, _ = io.Copy(p, input)
			if input.err != nil {
				failed <- fmt.Errorf("cannot read the command's input: %w", input.err)
				return
			}
		}
		_ = p.CloseWrite()
	}()

	last, out := &tail{}, &outlet{turn: make(semaphore, 1)}
	defer out.shut()
	stdout, stderr := io.Writer(last), io.Writer(last)
	if c.Stdout != nil {
		stdout = out.to(c.Stdout)
	}
	if c.Stderr != nil {
		stderr = io.MultiWriter(last, out.to(c.Stderr))
	}
	var copies sync.WaitGroup
	drain := func(w io.Writer, r io.Reader) {
		if _, err := io.Copy(w, r); err != nil {
			failed <- fmt.Errorf("cannot write the command's output: %w", err)
		}
	}
	copies.Go(func() { drain(stdout, p.stdout) })
	copies.Go(func() { drain(stderr, p.stderr) })
	finished := make(chan struct{})
	go func() {
		copies.Wait()
		<-p.ended
		close(finished)
	}()

	select {
	case <-finished:
		if len(failed) > 0 {
			return <-failed
		}
		return p.outcome(last)
	case err := <-failed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Output runs a command and returns its standard output, even if it fails.
// c.Stdout, if set, gets a copy.
func (h *Host) Output(ctx context.Context, c Command) ([]byte, error) {
	var mu sync.Mutex
	var output bytes.Buffer
	copyTo := c.Stdout
	c.Stdout = writerFunc(func(p []byte) (int, error) {
		mu.Lock()
		output.Write(p)
		mu.Unlock()
		if copyTo != nil {
			return copyTo.Write(p)
		}
		return len(p), nil
	})
	err := h.Run(ctx, c)
	mu.Lock()
	defer mu.Unlock()
	return output.Bytes(), err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// notingReader keeps a reader's failure apart from that of the writer it feeds.
type notingReader struct {
	io.Reader
	err error
}

func (r *notingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// outlet gives the caller's writers one write at a time, and none once Run has returned.
type outlet struct {
	turn   semaphore
	closed atomic.Bool
}

func (o *outlet) to(w io.Writer) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		o.turn <- struct{}{}
		defer o.turn.release()
		if o.closed.Load() {
			return len(p), nil
		}
		return w.Write(p)
	})
}

// shut waits for a write in progress, but not for a pipe that nobody reads.
func (o *outlet) shut() {
	o.closed.Store(true)
	select {
	case o.turn <- struct{}{}:
		o.turn.release()
	case <-time.After(time.Second):
	}
}
