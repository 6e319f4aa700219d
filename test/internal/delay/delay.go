// Package delay is a cable on which every frame takes a set time, and which may have a rate. It does netem's job on kernels that lack it.
package delay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// largestFrame has room for 64 KiB of TCP that is yet to be segmented, and its headers.
	largestFrame = 128 << 10
	mostInFlight = 1 << 16
)

// Line makes two tap devices, in order, and carries frames between them until ctx ends. Each direction has the whole rate.
func Line(ctx context.Context, near, far string, oneWay time.Duration, rate Rate) error {
	a, err := openTap(near)
	if err != nil {
		return err
	}
	defer a.Close()
	b, err := openTap(far)
	if err != nil {
		return err
	}
	defer b.Close()
	failed := make(chan error, 2)
	go func() { failed <- carry(a, b, oneWay, rate) }()
	go func() { failed <- carry(b, a, oneWay, rate) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// openTap leaves checksums and segmenting undone, as a veth does. Otherwise the line's CPU time would skew what is measured.
func openTap(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("opening /dev/net/tun: %w", err)
	}
	if err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err == nil {
		err = unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM|unix.TUN_F_TSO4|unix.TUN_F_TSO6)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("making the tap device %s: %w", name, err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), name), nil
}

// carry holds each frame from the time that it has been sent, so the latency takes nothing from the rate.
func carry(from io.Reader, to io.Writer, hold time.Duration, rate Rate) error {
	type frame struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan frame, mostInFlight)
	defer close(inFlight)
	go func() {
		for f := range inFlight {
			time.Sleep(time.Until(f.due))
			_, _ = to.Write(f.data) // An end that is down loses the frame, as on any cable.
		}
	}()
	buffer, waiting := make([]byte, largestFrame), queue{rate: rate}
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return err
		}
		if sent, ok := waiting.admit(time.Now(), wireBytes(buffer[:n])); ok {
			inFlight <- frame{bytes.Clone(buffer[:n]), sent.Add(hold)}
		}
	}
}
