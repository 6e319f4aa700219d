package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/installer/installer/test/internal/process"
)

// namespace is a named network namespace.
type namespace string

// hub is the operator's side, with the bridges. Its name comes from the folder, so that labs can run side by side.
func (s Site) hub() namespace {
	return namespace(fmt.Sprintf("lab-%.3x", sha256.Sum256([]byte(s.Dir))))
}

func (s Site) namespaceOf(h Host) namespace { return s.hub() + namespace("-"+h.String()) }

func (n namespace) path() string { return "/run/netns/" + string(n) }

func (n namespace) create(ctx context.Context) error {
	if err := process.Run(ctx, "ip", "netns", "add", string(n)); err != nil {
		return err
	}
	// A new namespace inherits this from the machine, and a bare host has it off.
	return n.set("ipv4/ip_forward", "0")
}

func (n namespace) remove(ctx context.Context) error {
	if !exists(n.path()) {
		return nil
	}
	return process.Run(ctx, "ip", "netns", "delete", string(n))
}

func (n namespace) ip(ctx context.Context, batch string) error {
	return process.Feed(ctx, batch, "ip", "-n", string(n), "-batch", "-")
}

func (n namespace) nft(ctx context.Context, rules string) error {
	return n.within(func() error { return process.Feed(ctx, rules, "nft", "-f", "-") })
}

func (n namespace) set(setting, value string) error {
	return n.within(func() error { return os.WriteFile("/proc/sys/net/"+setting, []byte(value), 0o644) })
}

// within runs f in the namespace. Sockets and processes that f makes on its own goroutine stay there.
func (n namespace) within(f func() error) error {
	target, err := os.Open(n.path())
	if err != nil {
		return err
	}
	defer target.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	origin, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer origin.Close()
	if err := unix.Setns(int(target.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("entering the network namespace %s: %w", n, err)
	}
	defer func() {
		if err := unix.Setns(int(origin.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err) // Other goroutines would run in the wrong network.
		}
	}()
	return f()
}

// ownMark lets the lab's own connections pass the rule that hides hosts behind the bastion.
const ownMark = 0x1ab

func (s Site) dial(ctx context.Context, address string) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: time.Second, Control: func(_, _ string, raw syscall.RawConn) error {
		var marking error
		err := raw.Control(func(fd uintptr) { marking = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, ownMark) })
		return errors.Join(err, marking)
	}}
	err = s.hub().within(func() error {
		conn, err = dialer.DialContext(ctx, "tcp", address)
		return err
	})
	return conn, err
}

func (l *Lab) createNetwork(ctx context.Context) error {
	if err := l.hub().create(ctx); err != nil {
		return err
	}
	lines := []string{"link set lo up"}
	bridge := func(i int, address string) {
		// A bridge would otherwise take the lowest MAC of its ports, which come and go.
		lines = append(lines, fmt.Sprintf("link add br%d address 02:18:00:%02[1]x:00:01 up type bridge mcast_snooping 0", i),
			fmt.Sprintf("address add %s dev br%d", address, i))
	}
	bridge(0, gateway+"/16")
	if l.SecondNIC {
		bridge(1, fmt.Sprintf("%s/%d", gatewaySecond, secondBits))
	}
	if l.IPv6 {
		lines = append(lines, "address add "+gatewayV6+"/64 dev br0 nodad")
	}
	if err := l.hub().ip(ctx, strings.Join(lines, "\n")+"\n"); err != nil {
		return err
	}
	if err := l.hub().set("bridge/bridge-nf-call-iptables", "0"); errors.Is(err, fs.ErrNotExist) {
		return errors.New("container hosts need br_netfilter, and the lab loads no modules: run modprobe br_netfilter, then the same command again")
	} else if err != nil {
		return err
	}
	rules := embedded("cut.nft")
	if l.Bastion {
		rules += fmt.Sprintf("define bastion = %s\ndefine own = %d\n", Host{bastion, 1}.IP(), ownMark) + embedded("bastion.nft")
	}
	return l.hub().nft(ctx, rules)
}

// plug gives a host new cables. A container also gets a new namespace, so nothing it set survives a boot.
func (l *Lab) plug(ctx context.Context, h Host) error {
	if h.kind != vm {
		if err := l.namespaceOf(h).create(ctx); err != nil {
			return err
		}
	}
	var batch string
	for _, card := range l.nics(h) {
		if h.kind == vm {
			batch += fmt.Sprintf("tuntap add %s mode tap\n", card.port)
		} else {
			batch += fmt.Sprintf("link add %s type veth peer name %s address %s netns %s\n", card.port, card.name, card.mac, l.namespaceOf(h))
		}
		batch += fmt.Sprintf("link set %s master %s up\n", card.port, card.bridge)
	}
	if err := l.hub().ip(ctx, batch); err != nil || h.kind == vm {
		return err
	}
	return l.namespaceOf(h).ip(ctx, l.hostNetwork(h))
}

func (s Site) unplug(ctx context.Context, h Host) error {
	var batch string
	// With no hub, or only its name after a crash, there are no cables either.
	_ = s.hub().within(func() error {
		for _, card := range (Layout{SecondNIC: true}).nics(h) {
			if _, err := net.InterfaceByName(card.port); err == nil {
				batch += "link delete " + card.port + "\n"
			}
		}
		return nil
	})
	if batch == "" {
		return nil
	}
	return s.hub().ip(ctx, batch)
}

func (s Site) removeNamespaces(ctx context.Context) error {
	paths, err := filepath.Glob(s.hub().path() + "*")
	for _, path := range paths {
		err = errors.Join(err, namespace(filepath.Base(path)).remove(ctx))
	}
	return err
}

// Cut silently drops the host's packets until Heal, across boots and wipes.
func (l *Lab) Cut(ctx context.Context, h Host) error {
	if err := l.hub().nft(ctx, "add "+l.cutElements(h)); err != nil {
		return err
	}
	return os.WriteFile(l.hostPath(h, "cut"), nil, 0o644)
}

// Heal stops dropping the host's packets.
func (l *Lab) Heal(ctx context.Context, h Host) error {
	// Deleting an element that is absent is an error, so add it first.
	if err := l.hub().nft(ctx, "add "+l.cutElements(h)+"delete "+l.cutElements(h)); err != nil {
		return err
	}
	return os.RemoveAll(l.hostPath(h, "cut"))
}

func (l *Lab) cutElements(h Host) string {
	var ports []string
	for _, card := range l.nics(h) {
		ports = append(ports, `"`+card.port+`"`)
	}
	return "element bridge lab cut { " + strings.Join(ports, ", ") + " }\n"
}
