package master

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/health"
)

// On a node that is starved of CPU, a deadline passes while the master's answer lies unread in the socket. So a
// deadline only says when to ask the kernel, and the kernel says whether the master was silent.

// grace lets a kernel that stood still too, as in a paused VM, take in what was on its way.
const grace = 100 * time.Millisecond

var errSilent = fmt.Errorf("no answer within %v", health.Timeout)

// event is what a socket is waited on for.
type event int

const (
	connected event = iota
	readable
)

// happened says whether the kernel has seen the event, for which the master had until due.
func happened(socket syscall.RawConn, e event, due time.Time) bool {
	if poll(socket, e) {
		return true
	}
	if time.Since(due) < grace {
		return false
	}
	time.Sleep(grace)
	return poll(socket, e)
}

// dialPatiently gives the master health.Timeout to accept the connection.
func dialPatiently(ctx context.Context, address string) (*patientConn, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
		due := time.Now().Add(health.Timeout)
		timer := time.AfterFunc(health.Timeout, func() {
			if !happened(socket, connected, due) {
				cancel(errSilent)
			}
		})
		context.AfterFunc(ctx, func() { timer.Stop() })
		return nil
	}}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, err
	}
	socket, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &patientConn{Conn: conn, socket: socket}, nil
}

// patientConn gives the master health.Timeout to answer each write.
type patientConn struct {
	net.Conn
	socket syscall.RawConn
	due    time.Time
	// overtime is how many more reads may succeed after due. It ends an answer that trickles on.
	overtime int
}

func (c *patientConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.due, c.overtime = time.Now().Add(health.Timeout), 32
	return n, err
}

func (c *patientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(c.due); err != nil {
		return 0, err
	}
	if n, err := c.Conn.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if c.overtime--; c.overtime < 0 || !happened(c.socket, readable, c.due) {
		return 0, errSilent
	}
	if err := c.SetReadDeadline(time.Time{}); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
