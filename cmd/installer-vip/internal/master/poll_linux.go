package master

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// poll says, without waiting, whether the socket has seen the event or has failed.
func poll(socket syscall.RawConn, e event) bool {
	fds := []unix.PollFd{{Events: unix.POLLIN}}
	if e == connected {
		fds[0].Events = unix.POLLOUT
	}
	err := socket.Control(func(fd uintptr) {
		fds[0].Fd = int32(fd)
		for {
			if _, err := unix.Poll(fds, 0); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	})
	return err == nil && fds[0].Revents != 0
}
