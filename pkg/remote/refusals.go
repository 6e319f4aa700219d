package remote

import "errors"

// ForgetRefusals lets the hosts that refused a login or sudo be tried again.
// One that shuts down or boots may refuse for a moment what it otherwise accepts.
func (d *Dialer) ForgetRefusals() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, h := range d.hosts {
		h.sudo.refusal.Store(nil)
		h.mu.Lock()
		if errors.Is(h.dialErr, ErrLogin) {
			h.dialErr = nil
		}
		h.mu.Unlock()
	}
}
