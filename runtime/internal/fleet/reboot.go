package fleet

import (
	"sync"
	"time"
)

// rivalLimit is how long another run may hold the lock of a host that has just booted. It gives that up as soon as it meets
// this run's lock on another host.
const rivalLimit = 30 * time.Second

// absence is a host's reboot, as the keeper of its lock must know of it.
type absence struct {
	mu   sync.Mutex
	away bool
	back time.Time
}

func (a *absence) state() (away, justBack bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.away, time.Since(a.back) < rivalLimit
}

// ExpectReboot leaves the dialling of the host to the caller, until that calls back. The lock is then taken again.
func (h *Host) ExpectReboot() (back func()) {
	set := func(away bool) {
		h.absence.mu.Lock()
		defer h.absence.mu.Unlock()
		h.absence.away, h.absence.back = away, time.Now()
	}
	set(true)
	return func() { set(false) }
}

// ForgetRefusals lets logins be tried again, those to a bastion too.
func (h *Host) ForgetRefusals() { h.fleet.dialer.ForgetRefusals() }
