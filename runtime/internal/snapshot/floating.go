package snapshot

import "net/netip"

// Claim is what the API has of the floating address. It is the zero value for a cluster that has none.
type Claim struct {
	// Address is the one that masters may claim, and Holder the one that last did.
	Address netip.Addr
	Holder  string
	// Has and Lacks name the objects that claiming needs.
	Has, Lacks []string
}
