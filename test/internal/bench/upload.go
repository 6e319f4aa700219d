package bench

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
)

const (
	uploadMiB = 128
	// copyMiB is well over SSH's window, and holding it once for each of 32 hosts would miss the target.
	copyMiB   = 16
	fanOutMiB = 64

	source, target = "payload", "/root/payload"
)

// writePayload makes a file that cannot be compressed.
func (l runningLab) writePayload(mebibytes int64) error {
	file, err := os.Create(filepath.Join(l.home, source))
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, mebibytes<<20)
	return errors.Join(err, file.Close())
}

// deliver times a command that sends the payload, then checks and removes the hosts' copies.
func (b *bench) deliver(ctx context.Context, label string, hosts []host, args []string) (Sample, error) {
	o, err := b.lab.metered(ctx, func() (outcome, error) { return b.operate(ctx, label, args...) })
	if err != nil {
		return o.Sample, err
	}
	want, err := sumOf(filepath.Join(b.lab.home, source))
	if err != nil {
		return o.Sample, err
	}
	for _, h := range hosts {
		arrived := b.lab.onDisk(h, target)
		got, err := sumOf(arrived)
		if err = errors.Join(err, os.Remove(arrived)); err != nil {
			return o.Sample, err
		}
		if got != want {
			return o.Sample, fmt.Errorf("the copy on %s has the SHA-256 %x, not %x", h.name, got, want)
		}
	}
	return o.Sample, nil
}

func sumOf(path string) (sum [sha256.Size]byte, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return sum, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return [sha256.Size]byte(hash.Sum(nil)), err
}

func (b *bench) upload(ctx context.Context, _ string) error {
	if err := b.lab.writePayload(uploadMiB); err != nil {
		return err
	}
	// The delay line has learnt this host's MAC from the ping, so neither side pays for that.
	h := b.lab.hosts[0]
	return b.over(ctx, distant, func() error {
		return b.inTurn("upload", b.sides(Ours, Baseline), func(side Side) (Sample, error) {
			args := b.installer("copy", "--hosts", h.address, source, target)
			if side == Baseline {
				args = []string{"/usr/bin/scp", "-F", "ssh_config_once", source, h.address + ":" + target}
			}
			s, err := b.deliver(ctx, "upload-"+string(side), []host{h}, args)
			s.Size, s.Hosts = fmt.Sprintf("%d MiB", uploadMiB), 1
			return s, err
		})
	})
}

func (b *bench) copy(ctx context.Context, suffix string) error {
	if err := b.lab.writePayload(copyMiB); err != nil {
		return err
	}
	return b.inTurn("copy"+suffix, b.sides(Ours), func(Side) (Sample, error) {
		return b.deliver(ctx, "copy-ours", b.lab.hosts, b.installer("copy", source, target))
	})
}

func (b *bench) fanOut(ctx context.Context, _ string) error {
	return b.over(ctx, vpn, func() error {
		return b.inTurn("fanout", b.sides(Ours), func(Side) (Sample, error) {
			return b.deliverToAll(ctx, "fanout-ours", b.installer("copy", source, target))
		})
	})
}

// fanOutBySCP is one run, since it takes minutes and the link alone sets its time.
func (b *bench) fanOutBySCP(ctx context.Context, _ string) error {
	if len(b.sides(Baseline)) == 0 {
		return nil
	}
	return b.over(ctx, vpn, func() error {
		s, err := b.deliverToAll(ctx, "fanout-baseline", []string{"sh", "parallel-scp.sh", "ssh_config_once", strconv.Itoa(b.Concurrency), source, target})
		if err != nil {
			return err
		}
		return b.save("fanout", Baseline, s)
	})
}

// deliverToAll makes a new payload, so that nothing which a host has kept from an earlier run can help.
func (b *bench) deliverToAll(ctx context.Context, label string, args []string) (Sample, error) {
	if err := b.lab.writePayload(fanOutMiB); err != nil {
		return Sample{}, err
	}
	return b.deliver(ctx, label, b.lab.hosts, args)
}
