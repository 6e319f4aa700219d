package plan

import "time"

// due says whether a certificate of the cluster's CA is in the last third of its life, and a new one would last longer.
func (p *planner) due(expiry time.Time) bool {
	endsWithCA := !p.snap.CAExpiry.IsZero() && !expiry.Before(p.snap.CAExpiry)
	return !endsWithCA && expiry.Sub(p.snap.Now) < time.Duration(p.Settings.Spec.Certificates.Lifetime)/3
}
