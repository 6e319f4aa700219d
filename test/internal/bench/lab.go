package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/test/internal/lab"
	"github.com/installer/installer/test/internal/process"
)

// runningLab is the lab that this session last booted.
type runningLab struct {
	lab.Layout
	home  string
	hosts []host
	// sockets is the folder of OpenSSH's shared connections.
	sockets string
	// installed says that it holds a cluster of ours, and spoilt that a failure left it in an unknown state.
	installed, spoilt bool
}

type host struct{ name, role, address string }

func (l runningLab) size() string {
	if l.SSHDOnly {
		return fmt.Sprintf("%d hosts", len(l.hosts))
	}
	return fmt.Sprintf("%d+%d", l.Masters, l.Nodes)
}

// patience is several times what the slowest command takes on two cores.
func (l runningLab) patience() time.Duration {
	if l.SSHDOnly {
		return time.Minute + time.Duration(len(l.hosts))*2*time.Second
	}
	return 2*time.Minute + time.Duration(len(l.hosts))*30*time.Second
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

func (b *bench) labProgram() string { return filepath.Join(b.Bin, "lab") }

func (b *bench) ask(ctx context.Context, args ...string) (string, error) {
	out, err := process.Output(process.Command(ctx, b.labProgram(), args...))
	return strings.TrimSpace(out), err
}

// onHost runs a script without SSH, so that it shows in no count.
func (b *bench) onHost(ctx context.Context, h host, name string, args ...string) (string, error) {
	words := append([]string{"exec", h.name, "--", "unshare", "--mount", "sh", "-s", "--"}, args...)
	cmd := process.Command(ctx, b.labProgram(), words...)
	cmd.Stdin = strings.NewReader(script(name))
	out, err := process.Output(cmd)
	if err != nil {
		return out, fmt.Errorf("%s on %s: %w", name, h.name, errors.Join(ctx.Err(), err))
	}
	return out, nil
}

func (b *bench) onEveryHost(ctx context.Context, name string) error {
	var group errgroup.Group
	for _, h := range b.lab.hosts {
		group.Go(func() error { _, err := b.onHost(ctx, h, name, h.role); return err })
	}
	return group.Wait()
}

func (b *bench) up(ctx context.Context, layout lab.Layout) error {
	if err := b.down(ctx); err != nil {
		return err
	}
	b.lab.Layout = layout
	booted, err := b.timed(ctx, "lab-up", b.labProgram(), "up", "--metered", "--kubernetes", b.Kubernetes, "--sshd-only="+strconv.FormatBool(layout.SSHDOnly),
		"--masters", strconv.Itoa(layout.Masters), "--nodes", strconv.Itoa(layout.Nodes))
	if err != nil {
		return err
	}
	for i := range layout.Masters + layout.Nodes {
		h := host{name: fmt.Sprint("m", i+1), role: "master"}
		if i >= layout.Masters {
			h = host{name: fmt.Sprint("n", i+1-layout.Masters), role: "worker"}
		}
		found, err := layout.Host(h.name)
		if err != nil {
			return err
		}
		h.address = found.IP().String()
		b.lab.hosts = append(b.lab.hosts, h)
	}
	b.say("booted %s in %.1f s", b.lab.size(), booted.Seconds)
	if b.lab.home, err = b.ask(ctx, "dir"); err != nil {
		return err
	}
	// A socket's path must be short.
	if b.lab.sockets, err = os.MkdirTemp("", "bench"); err != nil {
		return err
	}
	return b.furnish()
}

// furnish gives the operator what the baselines need, and takes from the Clusterfile an image that they do not bring.
func (b *bench) furnish() error {
	clusterfile, err := os.ReadFile(filepath.Join(b.lab.home, "Clusterfile"))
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
`, b.lab.home)
	for name, text := range map[string]string{
		"Clusterfile":     strings.Replace(string(clusterfile), "    images:\n      - lab.test/busybox:1\n", "", 1),
		"hosts":           strings.Join(b.lab.addresses(""), "\n") + "\n",
		"ssh_config_once": alone,
		"ssh_config":      alone + "ControlMaster auto\nControlPersist 5m\nControlPath " + b.lab.sockets + "/%h\n",
		"by-hand.sh":      script("by-hand.sh"),
		"parallel-ssh.sh": script("parallel-ssh.sh"),
		"flannel.yaml":    script("flannel.yaml"),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(b.lab.home, name), []byte(text), 0o644))
	}
	return err
}

// hangUp closes OpenSSH's shared connections, so that the next run has to make its own.
func (b *bench) hangUp(ctx context.Context) error {
	if b.lab.sockets == "" {
		return nil
	}
	sockets, err := os.ReadDir(b.lab.sockets)
	var group errgroup.Group
	group.SetLimit(4)
	for _, socket := range sockets {
		group.Go(func() error {
			path := filepath.Join(b.lab.sockets, socket.Name())
			_ = process.Run(ctx, "/usr/bin/ssh", "-F", "none", "-S", path, "-O", "exit", socket.Name()) // It may have expired.
			return os.RemoveAll(path)
		})
	}
	return errors.Join(err, group.Wait())
}

func (b *bench) down(ctx context.Context) error {
	if b.lab.Masters == 0 {
		return nil
	}
	err := errors.Join(b.hangUp(ctx), os.RemoveAll(b.lab.sockets))
	b.lab = runningLab{}
	_, downErr := b.ask(ctx, "down")
	return errors.Join(err, downErr)
}

var shortestPing = regexp.MustCompile(`min/avg/max/mdev = ([0-9.]+)/`)

// delayed runs f with the delay on, once a ping has shown it to be.
func (b *bench) delayed(ctx context.Context, f func() error) error {
	if _, err := b.ask(ctx, "delay", roundTrip.String()); err != nil {
		return err
	}
	out, err := b.ask(ctx, "exec", "m1", "--", "ping", "-qn", "-c", "4", "-i", "0.1", "198.18.0.1")
	match := shortestPing.FindStringSubmatch(out)
	if match == nil {
		return errors.Join(fmt.Errorf("no ping crossed the delay line: %s", out), err)
	}
	if took, _ := time.ParseDuration(match[1] + "ms"); took < roundTrip || took > roundTrip*11/10 {
		return fmt.Errorf("the delay should be %s, and a ping took %s: try again on a quiet machine", roundTrip, took)
	}
	b.say("a ping takes %s ms", match[1])
	err = f()
	_, offErr := b.ask(ctx, "delay", "off")
	return errors.Join(err, offErr)
}

func (b *bench) traffic(ctx context.Context) (all []lab.Traffic, _ error) {
	out, err := b.ask(ctx, "traffic")
	for line := range strings.Lines(out) {
		var t lab.Traffic
		err = errors.Join(err, json.Unmarshal([]byte(line), &t))
		all = append(all, t)
	}
	if err == nil && len(all) != len(b.lab.hosts) {
		err = fmt.Errorf("lab traffic lists %d hosts of %d", len(all), len(b.lab.hosts))
	}
	return all, err
}

// metered adds what the hosts saw to the outcome of work. Nothing from before is left to be written to disk during it.
func (b *bench) metered(ctx context.Context, work func() (outcome, error)) (outcome, error) {
	before, err := b.traffic(ctx)
	if err != nil {
		return outcome{}, err
	}
	syscall.Sync()
	o, err := work()
	if err = errors.Join(err, b.hangUp(ctx)); err != nil {
		return o, err
	}
	after, err := b.traffic(ctx)
	if err != nil {
		return o, err
	}
	o.Size, o.Hosts = b.lab.size(), len(b.lab.hosts)
	for i, h := range b.lab.hosts {
		o.Connections = max(o.Connections, after[i].Connections-before[i].Connections)
		if h.role == "worker" {
			o.WorkerCommands = max(o.WorkerCommands, after[i].Commands-before[i].Commands)
			o.WorkerBytes = max(o.WorkerBytes, after[i].Received-before[i].Received)
		}
	}
	if o.Connections == 0 {
		return o, errors.New("no host's sshd logged a login, so the counts cannot be trusted")
	}
	return o, nil
}
