package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/installer/installer/test/internal/assets"
)

// Layout says what a lab consists of.
type Layout struct {
	Masters, Nodes, Spares, VMs              int
	Kubernetes                               assets.Version
	Bastion, IPv6, SecondNIC, NoDefaultRoute bool
	// SSHDOnly makes containers run sshd in place of systemd. Metered makes sshd log what Traffic counts.
	SSHDOnly, Metered bool
	// MemoryDisks gives each container a disk of its own, which can be filled.
	MemoryDisks bool
	Images      ImageChoice
}

const mostOfAKind = 200

// Validate refuses counts that the address plan has no room for.
func (l Layout) Validate() error {
	check := func(flag string, count, least int) error {
		if count < least || count > mostOfAKind {
			return fmt.Errorf("--%s is %d: choose from %d to %d", flag, count, least, mostOfAKind)
		}
		return nil
	}
	if l.VMs > 0 && (l.SSHDOnly || l.Metered || l.MemoryDisks) {
		return errors.New("--sshd-only, --metered and --memory-disks are for containers: leave out --vms")
	}
	err := errors.Join(check("masters", l.Masters, 1), check("nodes", l.Nodes, 0), check("spares", l.Spares, 0), check("vms", l.VMs, 0))
	if err != nil {
		return err
	}
	_, err = l.images()
	return err
}

// kind is a host's part in the lab. Its value is the third byte of the host's address.
type kind byte

const (
	master kind = iota
	node
	spare
	vm
	bastion
)

// Host is one machine of the lab.
type Host struct {
	kind   kind
	number int
}

func (l Layout) hosts() (hosts []Host) {
	counts := []int{master: l.Masters, node: l.Nodes, spare: l.Spares, vm: l.VMs, bastion: 0}
	if l.Bastion {
		counts[bastion] = 1
	}
	for k, count := range counts {
		for number := 1; number <= count; number++ {
			hosts = append(hosts, Host{kind(k), number})
		}
	}
	return hosts
}

// Host finds a host by name.
func (l Layout) Host(name string) (Host, error) {
	var names []string
	for _, h := range l.hosts() {
		if h.String() == name {
			return h, nil
		}
		names = append(names, h.String())
	}
	return Host{}, fmt.Errorf("the lab has no host %q: it has %s", name, strings.Join(names, ", "))
}

func (h Host) String() string { return string("mnsvb"[h.kind]) + strconv.Itoa(h.number) }

func (h Host) lastByte() byte {
	if h.kind == master {
		return byte(10 + h.number)
	}
	return byte(h.number)
}

// IP returns the address of eth0.
func (h Host) IP() netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(h.kind), h.lastByte()}) }

// SecondIP returns the address of eth1.
func (h Host) SecondIP() netip.Addr {
	return netip.AddrFrom4([4]byte{198, 19, 128 + byte(h.kind), h.lastByte()})
}

// IPv6 returns an address that reads like the end of the IPv4 one.
func (h Host) IPv6() netip.Addr {
	return netip.MustParseAddr(fmt.Sprintf("fd18::%d:%d", h.kind, h.lastByte()))
}

// The operator's side holds these addresses. They are also the mirror, the resolver and the hosts' default route.
const (
	gateway       = "198.18.0.1"
	gatewayV6     = "fd18::1"
	gatewaySecond = "198.19.128.1"
	gatewayMAC    = "02:18:00:00:00:01"
	// secondBits leaves out the top of 198.19.0.0/16, so that the API's VIP, 198.19.255.254, is on no host's link.
	secondBits = 18
)

// nic is one of a host's network cards.
type nic struct {
	// name is the host's end of the cable, and port the end on the bridge.
	name, port, bridge, mac string
	addresses               []netip.Prefix
}

func (l Layout) nics(h Host) []nic {
	card := func(i int, address netip.Prefix) nic {
		return nic{
			name: fmt.Sprintf("eth%d", i), port: fmt.Sprintf("%s-eth%d", h, i), bridge: fmt.Sprintf("br%d", i),
			mac: fmt.Sprintf("02:18:00:%02x:%02x:%02x", i, h.kind, h.lastByte()), addresses: []netip.Prefix{address},
		}
	}
	nics := []nic{card(0, netip.PrefixFrom(h.IP(), 16))}
	if l.IPv6 {
		nics[0].addresses = append(nics[0].addresses, netip.PrefixFrom(h.IPv6(), 64))
	}
	if l.SecondNIC {
		nics = append(nics, card(1, netip.PrefixFrom(h.SecondIP(), secondBits)))
	}
	return nics
}

// hostNetwork returns the `ip -batch` commands that bring up a host's network.
func (l Layout) hostNetwork(h Host) string {
	lines := []string{"link set lo up"}
	for _, card := range l.nics(h) {
		if l.SSHDOnly && !l.IPv6 {
			// Each link-local address is announced to every other host.
			lines = append(lines, "link set "+card.name+" addrgenmode none")
		}
		lines = append(lines, "link set "+card.name+" up")
		for _, address := range card.addresses {
			line := fmt.Sprintf("address add %s dev %s", address, card.name)
			if address.Addr().Is6() {
				line += " nodad"
			}
			lines = append(lines, line)
		}
	}
	if l.SSHDOnly {
		lines = append(lines, l.neighbours(h)...)
	}
	if !l.NoDefaultRoute {
		lines = append(lines, "route add default via "+gateway)
		if l.IPv6 {
			lines = append(lines, "route add ::/0 via "+gatewayV6)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
