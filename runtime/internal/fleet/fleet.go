// Package fleet reaches a run's hosts: it logs in as the file says, runs the installer's scripts, and holds the lock.
package fleet

import (
	"crypto/rand"
	"sync"
	"sync/atomic"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/inputs"
)

// Fleet is the hosts of one run.
type Fleet struct {
	dialer *remote.Dialer
	prompt func(string) (string, error)
	// token tells this run's commands from those of any other.
	token string

	mu      sync.Mutex
	hosts   map[string]*Host
	secrets map[secretKey]remote.Secret

	keepers sync.WaitGroup
	closing chan struct{}
}

type secretKey struct {
	question string
	source   clusterfile.Secret
}

// Host is one machine.
type Host struct {
	*remote.Host
	fleet *Fleet
	// turn lets one script at a time change the host, so any other that runs there is a stray.
	turn sync.Mutex
	// locked says that a keeper holds the host's lock, or takes it again, until the fleet is closed.
	locked  atomic.Bool
	absence absence
}

// New makes a fleet with no hosts, which must be closed.
func New(options remote.Options) *Fleet {
	return &Fleet{
		dialer: remote.NewDialer(options), prompt: options.Prompt, token: rand.Text(),
		hosts: map[string]*Host{}, secrets: map[secretKey]remote.Secret{}, closing: make(chan struct{}),
	}
}

// Add makes a host known under an ID, without dialling it. Adding an ID again gives the same host.
func (f *Fleet) Add(id string, h clusterfile.Host) *Host {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hosts[id] == nil {
		f.hosts[id] = &Host{Host: f.dialer.Host(f.target(h)), fleet: f}
	}
	return f.hosts[id]
}

// Host gives a host that was added.
func (f *Fleet) Host(id string) *Host {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.hosts[id]
}

// Close releases the lock and ends every connection.
func (f *Fleet) Close() error {
	close(f.closing)
	f.keepers.Wait()
	return f.dialer.Close()
}

func (f *Fleet) target(h clusterfile.Host) remote.Target {
	ssh := h.SSH
	target := remote.Target{
		Address: h.Address, KeyFile: ssh.KeyFile, StrictHostKeys: ssh.HostKeys == clusterfile.Strict,
		Passphrase:   f.secret("Passphrase of "+ssh.KeyFile+": ", ssh.Passphrase),
		Password:     f.secret("SSH password of "+ssh.User+": ", ssh.Password),
		SudoPassword: f.secret("sudo password of "+ssh.User+": ", ssh.SudoPassword),
	}
	if !ssh.DefaultUser {
		target.User = ssh.User
	}
	if !ssh.DefaultPort {
		target.Port = ssh.Port
	}
	if b := ssh.Bastion; b != nil {
		target.Bastion = &remote.Target{
			Address: b.Address, Port: b.Port, User: b.User, KeyFile: b.KeyFile, StrictHostKeys: target.StrictHostKeys,
			Password: f.secret("SSH password on "+b.Address+": ", b.Password),
		}
	}
	return target
}

// secret reads or asks for a value when it is first needed, and once for all the hosts that share it.
func (f *Fleet) secret(question string, source clusterfile.Secret) remote.Secret {
	if source.IsZero() {
		return nil
	}
	key := secretKey{question, source}
	if f.secrets[key] == nil {
		f.secrets[key] = sync.OnceValues(func() (string, error) { return inputs.Reveal(source, f.prompt, question) })
	}
	return f.secrets[key]
}
