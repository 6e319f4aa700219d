package clusterfile

import (
	"errors"
	"fmt"
	"iter"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

const (
	maxHosts = 5000
	sshPort  = 22
)

var (
	errTooManyHosts = errors.New("more than the limit of 5,000 hosts; check the ends of the ranges")

	// Underscores are no part of a DNS name, but are common in ssh_config's aliases.
	hostName = regexp.MustCompile(`^\w[\w-]*(\.\w[\w-]*)*\.?$`)
	brokenIP = regexp.MustCompile(`^[\d.-]+$|\.\d+\.?$`)
)

// ParseHosts reads a comma-separated mix of ip, ip:port, [v6]:port, name, user@name:port, ipA-ipB and
// IPv4 subnets. A host's SSH user and port are zero unless the list gives them.
func ParseHosts(list string) ([]Host, error) {
	var hosts []Host
	seen := map[string]bool{}
	for word := range words(list) {
		more, err := expand(word, maxHosts-len(hosts))
		if err != nil {
			return nil, err
		}
		for _, h := range more {
			key := strings.ToLower(h.hostPort(h.SSH.Port))
			if seen[key] {
				return nil, fmt.Errorf("%s is listed twice", h.ID())
			}
			seen[key] = true
		}
		hosts = append(hosts, more...)
	}
	return hosts, nil
}

// ID tells a host from the others of its file: its address, with the port if that is not 22.
func (h Host) ID() string {
	if h.SSH.Port == sshPort {
		return h.Address
	}
	return h.hostPort(h.SSH.Port)
}

func (h Host) hostPort(port uint16) string {
	if port == 0 {
		return h.Address
	}
	return net.JoinHostPort(h.Address, strconv.Itoa(int(port)))
}

func words(list string) iter.Seq[string] {
	return strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '，' || unicode.IsSpace(r) })
}

// expand returns the hosts of one word of a list, if they are no more than room.
func expand(word string, room int) ([]Host, error) {
	h, err := splitLogin(word)
	if err != nil {
		return nil, err
	}
	first, last, err := parseRange(h.Address)
	if err != nil {
		return nil, err
	}
	var hosts []Host
	for ip := first; len(hosts) < room; ip = ip.Next() {
		if ip.IsValid() {
			h.Address = ip.String()
		}
		if ip.IsUnspecified() || ip.IsMulticast() {
			return nil, fmt.Errorf("%s is not the address of a host", ip)
		}
		hosts = append(hosts, h)
		if ip == last {
			return hosts, nil
		}
	}
	return nil, fmt.Errorf("%q makes %w", tree.Clip(word), errTooManyHosts)
}

// splitLogin takes [user@]address[:port] apart, and leaves the address unchecked.
func splitLogin(word string) (h Host, err error) {
	if strings.Contains(word, "://") {
		return h, errors.New("a host is not a URL; write user@host:port")
	}
	if at := strings.LastIndex(word, "@"); at >= 0 {
		if strings.Contains(word[:at], ":") {
			return h, errors.New("a password cannot be part of an address; write user@host, and set ssh.password")
		}
		if h.SSH.User, err = checkUser(word[:at]); err != nil {
			return h, err
		}
		word = word[at+1:]
	}
	h.Address = word
	if inner, ok := strings.CutPrefix(word, "["); ok && strings.HasSuffix(inner, "]") {
		h.Address = strings.TrimSuffix(inner, "]")
	} else if ok || strings.Count(word, ":") == 1 {
		address, port, err := net.SplitHostPort(word)
		if err != nil {
			return h, fmt.Errorf("%q is not an address; write an IPv6 address with a port as [2001:db8::1]:22", tree.Clip(word))
		}
		h.Address = address
		if h.SSH.Port, err = parsePort(port); err != nil {
			return h, err
		}
	}
	return h, nil
}

func parsePort(s string) (uint16, error) {
	port, err := strconv.ParseUint(s, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port; write a number from 1 to 65535", tree.Clip(s))
	}
	return uint16(port), nil
}

// parseRange returns the ends of an address, range or subnet, and zero addresses for a valid name.
func parseRange(s string) (first, last netip.Addr, err error) {
	from, to, isRange := strings.Cut(s, "-")
	start, notIP := netip.ParseAddr(from)
	switch shown := tree.Clip(s); {
	case strings.Contains(s, "%"):
		err = fmt.Errorf("%q has a zone; use an address that is not link-local", shown)
	case strings.Contains(s, "/"):
		return subnetEnds(s)
	case notIP == nil && !isRange:
		return start.Unmap(), start.Unmap(), nil
	case notIP == nil:
		end, notIP := netip.ParseAddr(to)
		start, end = start.Unmap(), end.Unmap()
		switch {
		case notIP != nil || start.Is4() != end.Is4():
			err = fmt.Errorf("%q is not a range; write both ends in full and in one family, as in 192.0.2.11-192.0.2.13", shown)
		case end.Less(start):
			err = fmt.Errorf("%q runs backwards; write %s-%s", shown, end, start)
		default:
			return start, end, nil
		}
	case strings.HasPrefix(s, "-"):
		err = fmt.Errorf("%q cannot be a host: it starts with a dash (a range has no spaces)", shown)
	case s != "" && strings.Trim(s, "0123456789") == "":
		err = fmt.Errorf("%q is a count, but the installer creates no machines; list the hosts' addresses", shown)
	case brokenIP.MatchString(s):
		err = fmt.Errorf("%q is not an IP address; write four numbers from 0 to 255, with no leading zeros", shown)
	case len(s) > 253 || !hostName.MatchString(s):
		err = fmt.Errorf("%q is not an IP address, a range or a host name", shown)
	}
	return first, last, err
}

// subnetEnds includes the network and broadcast addresses, as sealos does.
func subnetEnds(s string) (first, last netip.Addr, err error) {
	p, err := netip.ParsePrefix(s)
	if err != nil || !p.Addr().Is4() {
		return first, last, fmt.Errorf("%q is not an IPv4 subnet; list addresses or a range instead", tree.Clip(s))
	}
	if p != p.Masked() {
		return first, last, fmt.Errorf("%q could mean one host or a subnet; write %s or %s", s, p.Addr(), p.Masked())
	}
	end := p.Addr().As4()
	for bit := p.Bits(); bit < 32; bit++ {
		end[bit/8] |= 0x80 >> (bit % 8)
	}
	return p.Addr(), netip.AddrFrom4(end), nil
}

// runs yields hosts in order, with three or more that are alike and consecutive as one whose Address is a range.
func runs(hosts []Host, alike func(a, b Host) bool) iter.Seq[Host] {
	return func(yield func(Host) bool) {
		for rest := hosts; len(rest) > 0; {
			h, n := rest[0], 1
			if ip, err := netip.ParseAddr(h.Address); err == nil {
				for ip = ip.Next(); n < len(rest) && rest[n].Address == ip.String() && alike(h, rest[n]); ip = ip.Next() {
					n++
				}
			}
			if n < 3 {
				n = 1
			} else {
				h.Address += "-" + rest[n-1].Address
			}
			rest = rest[n:]
			if !yield(h) {
				return
			}
		}
	}
}
