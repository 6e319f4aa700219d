package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/installer/installer/test/internal/process"
)

// memoryDiskSize is what a host sees. Only what it has written takes memory.
const memoryDiskSize = "size=40g"

// DiskPath gives the place on this machine of a container's file, also while the host is off. Of /usr it has only what the
// host has written.
func (s Site) DiskPath(h Host, path string) string {
	if strings.HasPrefix(path, "/usr/") {
		return s.hostPath(h, "disk", path)
	}
	return s.hostPath(h, "disk", "root", path)
}

func (l *Lab) replaceDisk(h Host) error {
	disk := l.hostPath(h, "disk")
	if err := l.removeDisk(h); err != nil {
		return err
	}
	if err := os.MkdirAll(disk, 0o755); err != nil || !l.MemoryDisks {
		return err
	}
	return os.NewSyscallError("mounting "+disk, unix.Mount("lab-disk", disk, "tmpfs", 0, "mode=755,"+memoryDiskSize))
}

func (s Site) removeDisk(h Host) error {
	disk := s.hostPath(h, "disk")
	// Most disks are no mount, and one that stays mounted fails the removal.
	_ = unix.Unmount(disk, unix.MNT_DETACH)
	return os.RemoveAll(disk)
}

// Fill shrinks a host's disk to what it holds, until Free or Wipe.
func (l *Lab) Fill(ctx context.Context, h Host) error {
	if !l.MemoryDisks {
		return errNoMemoryDisks
	}
	// The host may write between the measuring and the shrinking.
	return process.Await(ctx, 10*time.Second, func() error {
		var disk unix.Statfs_t
		if err := unix.Statfs(l.hostPath(h, "disk"), &disk); err != nil {
			return err
		}
		return l.resize(h, fmt.Sprint("nr_blocks=", disk.Blocks-disk.Bfree))
	})
}

// Free gives a host's disk its room back.
func (l *Lab) Free(_ context.Context, h Host) error {
	if !l.MemoryDisks {
		return errNoMemoryDisks
	}
	return l.resize(h, memoryDiskSize)
}

var errNoMemoryDisks = errors.New("this lab's disks are the machine's: use lab up --memory-disks")

func (l *Lab) resize(h Host, option string) error {
	return os.NewSyscallError("resizing the disk of "+h.String(), unix.Mount("", l.hostPath(h, "disk"), "", unix.MS_REMOUNT, option))
}
