package cluster

import (
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/render"
)

// Due says whether a certificate of the cluster's CA is in the last third of its life, and a new one would last longer.
func (c *View) Due(expiry time.Time) bool { return inLast(3, c, expiry) }

func inLast(part time.Duration, c *View, expiry time.Time) bool {
	endsWithCA := !c.Snap.CAExpiry.IsZero() && !expiry.Before(c.Snap.CAExpiry)
	return !endsWithCA && expiry.Sub(c.Snap.Now) < time.Duration(c.Settings.Spec.Certificates.Lifetime)/part
}

// Overdue says that the host's certificates should have been renewed by now. A master's timer does that before half of
// the lifetime is over, and a kubelet that rotates before nine tenths are.
func (d Disk) Overdue() bool {
	h, c, part := d.host, d.host.view, time.Duration(3)
	if d.Files.Hardening.RotatesServing {
		part = 12
	} else if c.Converges && c.Live != nil && c.Live.Hardening.RotatesServing && (!c.Partial || d.Outdated(render.KubeletComponent)) {
		return true // kubelet goes back to the certificate that it began with, which nothing has renewed.
	}
	return inLast(part, c, h.Facts.ServingExpiry) || !h.Seen.Expiry.IsZero() && c.Due(h.Seen.Expiry)
}

// Expired says whether any master's certificates have.
func (c *View) Expired() bool {
	past := func(expiry time.Time) bool { return !expiry.IsZero() && expiry.Before(c.Snap.Now) }
	return slices.ContainsFunc(c.Hosts, func(h *Host) bool {
		return h.Master && h.Ours() && (past(h.Facts.ServingExpiry) || past(h.Seen.Expiry))
	})
}
