package remote

import (
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const maxHops = 8

// route is a Target with ssh_config applied.
type route struct {
	host, user string
	port       uint16

	via          *Target
	proxyCommand string

	keyFile        string
	identityFiles  []string
	defaultFiles   bool // identityFiles are ssh's defaults, which nobody chose
	certificates   []string
	identitiesOnly bool
	agent          string

	hostKeyAlias          string
	userKnown, otherKnown []string // new keys go to the first of userKnown
	strict, hashKnown     bool
}

func (r *route) address() string { return net.JoinHostPort(r.host, strconv.Itoa(int(r.port))) }
func (r *route) String() string  { return r.user + "@" + r.address() }

// route resolves t, and checks that its chain of jump hosts has an end.
func (d *Dialer) route(ctx context.Context, t Target, hops int) (*route, error) {
	if hops > maxHops {
		return nil, fmt.Errorf("the jump hosts form a loop at %q; in ssh_config, give it \"ProxyJump none\"", t.Address)
	}
	if t.Address == "" {
		return nil, errors.New("a host has no address")
	}
	config, err := d.config.load()
	if err != nil {
		return nil, err
	}
	l := &lookup{alias: t.Address, localUser: d.localUser, home: d.opts.home, values: map[string][]string{}}
	if t.User != "" {
		l.values["user"] = []string{t.User}
	}
	if t.Port != 0 {
		l.values["port"] = []string{strconv.Itoa(int(t.Port))}
	}
	l.apply(ctx, config)

	port, err := parsePort(l.get("port", "22"))
	if err != nil {
		return nil, fmt.Errorf("ssh_config for %q: %w", t.Address, err)
	}
	r := &route{
		host: l.hostName(), user: l.user(), port: port,
		keyFile:        expandHome(t.KeyFile, l.home),
		identityFiles:  l.paths("identityfile", "~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa", "~/.ssh/id_ed25519_sk", "~/.ssh/id_ecdsa_sk"),
		defaultFiles:   l.values["identityfile"] == nil,
		certificates:   l.paths("certificatefile"),
		identitiesOnly: l.yes("identitiesonly"),
		agent:          l.agent(),
		hostKeyAlias:   l.get("hostkeyalias", ""),
		userKnown:      l.paths("userknownhostsfile", "~/.ssh/known_hosts", "~/.ssh/known_hosts2"),
		otherKnown:     l.paths("globalknownhostsfile", filepath.Join(d.config.system, "ssh_known_hosts")),
		strict:         t.StrictHostKeys || l.yes("stricthostkeychecking"),
		hashKnown:      l.yes("hashknownhosts"),
	}
	if t.Bastion != nil {
		r.via = d.bastionOf(ctx, config, t, r.user)
	}
	if jumps := l.get("proxyjump", "none"); r.via == nil && !strings.EqualFold(jumps, "none") {
		r.via, err = d.jumpChain(ctx, config, l.expand(jumps), t)
	} else if command := l.get("proxycommand", "none"); r.via == nil && !strings.EqualFold(command, "none") {
		r.proxyCommand, err = l.command(command)
	}
	if err != nil {
		return nil, fmt.Errorf("ssh_config for %q: %w", t.Address, err)
	}
	if r.via != nil {
		if _, err := d.route(ctx, *r.via, hops+1); err != nil {
			return nil, err
		}
	}
	return r, ctx.Err()
}

// bastionOf gives t's bastion the user and key of t where it has none of its own, and ssh_config names none.
// It never gets t's password.
func (d *Dialer) bastionOf(ctx context.Context, config []directive, t Target, user string) *Target {
	bastion := *t.Bastion
	l := &lookup{alias: bastion.Address, localUser: d.localUser, home: d.opts.home, values: map[string][]string{}}
	l.apply(ctx, config)
	if bastion.User == "" {
		bastion.User = l.get("user", user)
	}
	if bastion.KeyFile == "" && l.values["identityfile"] == nil {
		bastion.KeyFile, bastion.Passphrase = t.KeyFile, t.Passphrase
	}
	return &bastion
}

// jumpChain turns a ProxyJump list into its last hop. The hops never get the
// password of the host behind them.
func (d *Dialer) jumpChain(ctx context.Context, config []directive, jumps string, behind Target) (*Target, error) {
	var last *Target
	for jump := range strings.SplitSeq(jumps, ",") {
		u, err := url.Parse("ssh://" + strings.TrimPrefix(jump, "ssh://"))
		if err != nil || u.Hostname() == "" {
			return nil, fmt.Errorf("ProxyJump %q is not [user@]host[:port]", jump)
		}
		last = &Target{
			Address: u.Hostname(), User: u.User.Username(), Bastion: last,
			Passphrase: behind.Passphrase, StrictHostKeys: behind.StrictHostKeys,
		}
		if u.Port() != "" {
			if last.Port, err = parsePort(u.Port()); err != nil {
				return nil, fmt.Errorf("ProxyJump %q: %w", jump, err)
			}
		}
		if last.User == "" { // ssh would log in under the operator's own name, not as root
			l := &lookup{alias: last.Address, localUser: d.localUser, home: d.opts.home, values: map[string][]string{}}
			l.apply(ctx, config)
			last.User = l.get("user", d.localUser)
		}
	}
	return last, nil
}

func parsePort(s string) (uint16, error) {
	port, err := strconv.ParseUint(s, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("port %q is not a number from 1 to 65535", s)
	}
	return uint16(port), nil
}

// expand fills in ssh_config's % tokens.
func (l *lookup) expand(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	local, _ := os.Hostname()
	short, _, _ := strings.Cut(local, ".")
	host, port := l.hostName(), l.get("port", "22")
	return strings.NewReplacer(
		"%%", "%", "%h", host, "%n", l.alias, "%p", port, "%r", l.user(),
		"%d", l.home, "%u", l.localUser, "%i", strconv.Itoa(os.Getuid()), "%l", local, "%L", short,
		"%k", l.get("hostkeyalias", l.alias), "%j", l.get("proxyjump", ""),
		"%C", fmt.Sprintf("%x", sha1.Sum([]byte(local+host+port+l.user()))),
	).Replace(s)
}

var (
	plainWord = regexp.MustCompile(`^[\pL\pN_:][\pL\pN_.:@%+-]*$`)
	variable  = regexp.MustCompile(`\$\{\w+\}`)
)

// command expands a line for the local shell. The names that go into it may
// come from a file that someone else wrote, so they must be plain words.
func (l *lookup) command(s string) (string, error) {
	for token, word := range map[string]string{"%h": l.hostName(), "%n": l.alias, "%k": l.alias, "%r": l.user()} {
		if strings.Contains(s, token) && !plainWord.MatchString(word) {
			return "", fmt.Errorf("%q has characters that a shell would act on, so it cannot stand for %s in a command", word, token)
		}
	}
	return l.expand(s), nil
}

func (l *lookup) paths(keyword string, defaults ...string) (paths []string) {
	values := l.values[keyword]
	if values == nil {
		values = defaults
	}
	for _, v := range values {
		if !strings.EqualFold(v, "none") {
			v = variable.ReplaceAllStringFunc(l.expand(v), os.ExpandEnv)
			paths = append(paths, expandHome(v, l.home))
		}
	}
	return paths
}

func (l *lookup) agent() string {
	switch socket := l.get("identityagent", "SSH_AUTH_SOCK"); {
	case strings.EqualFold(socket, "none"):
		return ""
	case socket == "SSH_AUTH_SOCK":
		return os.Getenv(socket)
	default:
		return expandHome(os.ExpandEnv(l.expand(socket)), l.home)
	}
}
