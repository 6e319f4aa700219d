// Package lab runs hosts with real systemd and OpenSSH in a network that has no way out.
package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/test/internal/assets"
	"github.com/installer/installer/test/internal/process"
)

// Site is where a lab lives, whether or not one is up.
type Site struct {
	Dir   string
	Cache *assets.Cache
}

// Lab is a lab that is up.
type Lab struct {
	Site
	Layout
}

const recordVersion = 1

// record is written once the lab is whole. Down needs none, so it also clears what a crash left.
type record struct {
	Version int
	Boot    string
	Layout  Layout
}

// path keeps everything in a folder of the lab's own making, because Down removes it and Dir is the user's choice.
func (s Site) path(parts ...string) string {
	return filepath.Join(append([]string{s.Dir, "running-lab"}, parts...)...)
}

// Home returns the operator's folder.
func (s Site) Home() string { return s.path("home") }

func (s Site) hostPath(h Host, parts ...string) string {
	return s.path(append([]string{"hosts", h.String()}, parts...)...)
}

// Open returns the lab that is up.
func (s Site) Open() (*Lab, error) {
	data, err := os.ReadFile(s.path("lab.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("no lab is up: run lab up")
	} else if err != nil {
		return nil, err
	}
	var saved record
	if err := json.Unmarshal(data, &saved); err != nil {
		return nil, fmt.Errorf("%s is damaged; run lab up to replace the lab: %w", s.path("lab.json"), err)
	}
	if saved.Version != recordVersion {
		return nil, fmt.Errorf("this lab has format %d, and this program reads %d: run lab up to replace it", saved.Version, recordVersion)
	}
	if saved.Boot != process.BootID() {
		return nil, errors.New("the machine was restarted since the lab came up: run lab up")
	}
	return &Lab{s, saved.Layout}, nil
}

// Up replaces any lab with a new one, and returns when every sshd answers. The assets must be prepared.
func (s Site) Up(ctx context.Context, layout Layout) error {
	unlock, err := process.Lock(ctx, filepath.Join(s.Dir, "lab.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.clear(ctx); err != nil {
		return err
	}
	if err := (&Lab{s, layout}).create(ctx); err != nil {
		return errors.Join(err, s.clear(context.WithoutCancel(ctx)))
	}
	return nil
}

func (l *Lab) create(ctx context.Context) error {
	// Hosts' disks have setuid programs and keys, which are not for this machine's other users.
	if err := os.MkdirAll(l.path(), 0o700); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{l.createNetwork, l.createHome, l.startDNS, l.StartMirror} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	if l.SSHDOnly {
		group.SetLimit(sshdBootsAtOnce)
	}
	for _, h := range l.hosts() {
		group.Go(func() error { return l.Wipe(groupCtx, h, false) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	data, err := json.Marshal(record{recordVersion, process.BootID(), l.Layout})
	if err != nil {
		return err
	}
	return os.WriteFile(l.path("lab.json"), data, 0o644)
}

// Down removes the lab, or whatever is left of one.
func (s Site) Down(ctx context.Context) error {
	unlock, err := process.Lock(ctx, filepath.Join(s.Dir, "lab.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	return s.clear(ctx)
}

func (s Site) clear(ctx context.Context) error {
	if err := os.RemoveAll(s.path("lab.json")); err != nil {
		return err
	}
	var group errgroup.Group
	largest := Layout{Masters: mostOfAKind, Nodes: mostOfAKind, Spares: mostOfAKind, VMs: mostOfAKind, Bastion: true}
	for _, h := range largest.hosts() {
		if exists(s.hostPath(h)) {
			group.Go(func() error {
				if err := s.Stop(ctx, h); err != nil {
					return err
				}
				return errors.Join(s.removeDisk(h), os.RemoveAll(s.hostPath(h)))
			})
		}
	}
	if err := errors.Join(group.Wait(), s.StopMirror(ctx), s.daemon(dnsService).Kill(ctx), s.daemon(delayService).Kill(ctx)); err != nil {
		return err
	}
	if err := s.removeNamespaces(ctx); err != nil {
		return err
	}
	return os.RemoveAll(s.path())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
