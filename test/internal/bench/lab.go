package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/test/internal/lab"
	"github.com/installer/installer/test/internal/process"
)

// runningLab drives the lab that this session last booted, and reads its counters.
type runningLab struct {
	lab.Layout
	// program is the path of the lab's command.
	program string
	home    string
	hosts   []host
	// spares are bare hosts that are yet to join.
	spares []host
	link   link
	// sockets is the folder of OpenSSH's shared connections.
	sockets string
	// spoilt says that a failure left it in an unknown state.
	spoilt bool
}

type host struct{ name, role, address string }

func (l runningLab) size() string {
	if l.SSHDOnly {
		return fmt.Sprintf("%d hosts", len(l.hosts))
	}
	return fmt.Sprintf("%d+%d", l.Masters, l.Nodes)
}

// patience is several times what the slowest command takes on two cores, plus twice what the link needs for the most that a host is sent.
func (l runningLab) patience() time.Duration {
	const largestInstall = 700e6
	hosts := time.Duration(len(l.hosts))
	if l.SSHDOnly {
		return time.Minute + hosts*(2*time.Second+2*l.link.rate.TimeFor(fanOutMiB<<20))
	}
	return 2*time.Minute + hosts*(30*time.Second+2*l.link.rate.TimeFor(largestInstall))
}

// listHosts fills in the hosts and the spares, in the order in which the lab lists them.
func (l *runningLab) listHosts() error {
	var all []host
	for _, kind := range []struct {
		prefix, role string
		count        int
	}{{"m", "master", l.Masters}, {"n", "worker", l.Nodes}, {"s", "worker", l.Spares}} {
		for i := range kind.count {
			found, err := l.Host(fmt.Sprint(kind.prefix, i+1))
			if err != nil {
				return err
			}
			all = append(all, host{found.String(), kind.role, found.IP().String()})
		}
	}
	l.hosts, l.spares = slices.Clone(all[:l.Masters+l.Nodes]), all[l.Masters+l.Nodes:]
	return nil
}

// takeSpare counts the next spare among the hosts.
func (l *runningLab) takeSpare() host {
	h := l.spares[0]
	l.hosts, l.spares = append(l.hosts, h), l.spares[1:]
	return h
}

func (l runningLab) addresses(role string) (addresses []string) {
	for _, h := range l.hosts {
		if role == "" || h.role == role {
			addresses = append(addresses, h.address)
		}
	}
	return addresses
}

// file gives a path in the lab's own folder.
func (l runningLab) file(parts ...string) string {
	return filepath.Join(append([]string{l.home, ".."}, parts...)...)
}

// onDisk gives the place of a host's file, which must not be under an overlay.
func (l runningLab) onDisk(h host, path string) string {
	return l.file("hosts", h.name, "disk", "root", path)
}

func (l runningLab) ask(ctx context.Context, args ...string) (string, error) {
	out, err := process.Output(process.Command(ctx, l.program, args...))
	return strings.TrimSpace(out), err
}

// onHost runs a script without SSH, so that it shows in no count.
func (l runningLab) onHost(ctx context.Context, h host, name string, args ...string) (string, error) {
	words := append([]string{"exec", h.name, "--", "unshare", "--mount", "sh", "-s", "--"}, args...)
	cmd := process.Command(ctx, l.program, words...)
	cmd.Stdin = strings.NewReader(script(name))
	out, err := process.Output(cmd)
	if err != nil {
		return out, fmt.Errorf("%s on %s: %w", name, h.name, errors.Join(ctx.Err(), err))
	}
	return out, nil
}

func (l runningLab) onEveryHost(ctx context.Context, name string) error {
	var group errgroup.Group
	for _, h := range l.hosts {
		group.Go(func() error { _, err := l.onHost(ctx, h, name, h.role); return err })
	}
	return group.Wait()
}

func (b *bench) up(ctx context.Context, layout lab.Layout) error {
	if err := b.lab.down(ctx); err != nil {
		return err
	}
	b.lab.Layout = layout
	booted, err := b.timed(ctx, "lab-up", b.lab.program, "up", "--metered", "--kubernetes", b.Kubernetes, "--sshd-only="+strconv.FormatBool(layout.SSHDOnly),
		"--masters", strconv.Itoa(layout.Masters), "--nodes", strconv.Itoa(layout.Nodes), "--spares", strconv.Itoa(layout.Spares))
	if err != nil {
		return err
	}
	if err := b.lab.listHosts(); err != nil {
		return err
	}
	b.say("booted %s in %.1f s", b.lab.size(), booted.Seconds)
	if b.lab.home, err = b.lab.ask(ctx, "dir"); err != nil {
		return err
	}
	// A socket's path must be short.
	if b.lab.sockets, err = os.MkdirTemp("", "bench"); err != nil {
		return err
	}
	return b.lab.furnish()
}

// furnish gives the operator what the baselines need, and takes from the Clusterfile an image that they do not bring.
func (l runningLab) furnish() error {
	err := l.dropFromClusterfile("    images:\n      - lab.test/busybox:1\n")
	if err != nil {
		return err
	}
	// OpenSSH's own first choices of cipher and key exchange cost far more CPU. These are the ones that ours ends up with.
	alone := fmt.Sprintf(`User root
BatchMode yes
IdentityFile %[1]s/.ssh/id_ed25519
UserKnownHostsFile %[1]s/.ssh/known_hosts
UpdateHostKeys no
Ciphers aes128-gcm@openssh.com
KexAlgorithms curve25519-sha256
`, l.home)
	for name, text := range map[string]string{
		"hosts":           strings.Join(l.addresses(""), "\n") + "\n",
		"ssh_config_once": alone,
		"ssh_config":      alone + "ControlMaster auto\nControlPersist 5m\nControlPath " + l.sockets + "/%h\n",
		"by-hand.sh":      script("by-hand.sh"),
		"parallel-ssh.sh": script("parallel-ssh.sh"),
		"parallel-scp.sh": script("parallel-scp.sh"),
		"flannel.yaml":    script("flannel.yaml"),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(l.home, name), []byte(text), 0o644))
	}
	return err
}

func (l runningLab) dropFromClusterfile(lines string) error {
	path := filepath.Join(l.home, "Clusterfile")
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(strings.Replace(string(text), lines, "", 1)), 0o644)
}

// hangUp closes OpenSSH's shared connections, so that the next run has to make its own.
func (l runningLab) hangUp(ctx context.Context) error {
	if l.sockets == "" {
		return nil
	}
	sockets, err := os.ReadDir(l.sockets)
	var group errgroup.Group
	group.SetLimit(4)
	for _, socket := range sockets {
		group.Go(func() error {
			path := filepath.Join(l.sockets, socket.Name())
			_ = process.Run(ctx, "/usr/bin/ssh", "-F", "none", "-S", path, "-O", "exit", socket.Name()) // It may have expired.
			return os.RemoveAll(path)
		})
	}
	return errors.Join(err, group.Wait())
}

func (l *runningLab) down(ctx context.Context) error {
	if l.Masters == 0 {
		return nil
	}
	err := errors.Join(l.hangUp(ctx), os.RemoveAll(l.sockets))
	*l = runningLab{program: l.program}
	_, downErr := l.ask(ctx, "down")
	return errors.Join(err, downErr)
}
