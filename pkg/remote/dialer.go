// Package remote runs commands as root, uploads files and opens connections on
// Linux hosts, over one SSH connection per host. It follows the operator's
// OpenSSH setup and copes with sudo, odd login shells and tight server limits.
package remote

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/user"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

// Secret yields a password or passphrase. It is called only when one is
// needed. A nil Secret means that there is none.
type Secret func() (string, error)

// Target says where a host is and how to log in to it.
type Target struct {
	// Address is an IP address, a DNS name or an ssh_config alias, with no port.
	Address string
	// Port and User, when zero, come from ssh_config and then default to 22 and root.
	Port uint16
	User string
	// KeyFile is a private key to offer first. It may start with ~/.
	KeyFile string
	// SudoPassword falls back to Password, and each of them to a prompt.
	Passphrase, Password, SudoPassword Secret
	// Bastion takes the place of any ProxyJump or ProxyCommand in ssh_config.
	// Its user and key, if neither it nor ssh_config names them, are this Target's.
	Bastion *Target
	// StrictHostKeys refuses a host that known_hosts does not list.
	StrictHostKeys bool
}

// Options configure a Dialer. The zero value works.
type Options struct {
	// Prompt asks the operator for a secret; nil means that there is no
	// terminal. Calls never overlap, and only one-time codes are asked for twice.
	Prompt func(question string) (string, error)
	// Notice tells the operator something, such as a new host's fingerprint.
	Notice func(string)
	// Log is told of connections and commands. The default is silence.
	Log logrus.FieldLogger

	// home is the folder that holds .ssh. Only tests name another than the user's.
	home string
}

// Dialer holds what hosts share: ssh_config, keys, known hosts, the
// operator's answers and bastion connections. It is safe for concurrent use.
type Dialer struct {
	opts      Options
	localUser string
	config    *sshConfig
	known     *knownHosts
	keys      *keyring
	prompts   *prompter
	proxies   semaphore // handshakes through a ProxyCommand

	life  context.Context // ends at Close
	close context.CancelFunc

	// stripes holds a place for each further session that helps an upload.
	stripes semaphore

	// These are fields so that tests can change them.
	heartbeat   time.Duration
	sftpServers string

	mu    sync.Mutex
	hosts map[string]*Host
}

// NewDialer returns a Dialer. It reads nothing until a host is first used.
func NewDialer(opts Options) *Dialer {
	localUser := os.Getenv("USER")
	if opts.home == "" {
		opts.home = os.Getenv("HOME")
	}
	if me, err := user.Current(); err == nil {
		localUser = me.Username
		if opts.home == "" {
			opts.home = me.HomeDir
		}
	}
	if opts.Notice == nil {
		opts.Notice = func(string) {}
	}
	if opts.Log == nil {
		silent := logrus.New()
		silent.SetOutput(io.Discard)
		opts.Log = silent
	}
	d := &Dialer{
		opts:        opts,
		localUser:   localUser,
		config:      &sshConfig{home: opts.home, system: "/etc/ssh"},
		known:       &knownHosts{notice: opts.Notice},
		keys:        &keyring{},
		prompts:     &prompter{prompt: opts.Prompt, turn: make(semaphore, 1)},
		proxies:     make(semaphore, maxHandshakes),
		stripes:     make(semaphore, spareStripes),
		heartbeat:   5 * time.Second,
		sftpServers: "/usr/lib/openssh /usr/libexec/openssh /usr/libexec/ssh /usr/lib/ssh /usr/libexec /usr/lib64/ssh",
		hosts:       map[string]*Host{},
	}
	d.life, d.close = context.WithCancel(context.Background())
	return d
}

// Host returns the host that t names, without any I/O. Targets that differ
// only in their secrets share a Host, which uses those of the first.
func (d *Dialer) Host(t Target) *Host {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := t.id()
	if d.hosts[id] == nil {
		d.hosts[id] = newHost(d, t)
	}
	return d.hosts[id]
}

// Close ends every connection. Commands that are still running fail.
func (d *Dialer) Close() error {
	d.close()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, h := range d.hosts {
		h.disconnect()
	}
	d.keys.close()
	return nil
}

func (t Target) id() string {
	id := ""
	// The bound keeps a Target that is its own bastion from looping; route refuses it.
	for hop, n := &t, 0; hop != nil && n <= maxHops; hop, n = hop.Bastion, n+1 {
		id += fmt.Sprintf("%q %q %d %q %t;", hop.User, hop.Address, hop.Port, hop.KeyFile, hop.StrictHostKeys)
	}
	return id
}

// semaphore is a lock, or several, that a context can stop waiting for.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) release() { <-s }
