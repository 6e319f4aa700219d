package vip

import "net/netip"

// The Lease with which masters claim the floating address.
const (
	LeaseNamespace = "kube-system"
	LeaseName      = "installer-floating"
	// AddressAnnotation is the address that the Lease is for. A master that was away for a change of it claims nothing.
	AddressAnnotation = "installer/address"
	// AvoidAnnotation names the master that is to leave the address to the others, since it is about to restart.
	AvoidAnnotation = "installer/avoid"
	// FloatingGroup has the right to claim it.
	FloatingGroup = "installer:floating"
)

// FloatsSince is the first Version with the command float.
const FloatsSince = "1.4.0"

// Floating is the JSON file that the command float takes as --config.
type Floating struct {
	Format  int        `json:"format"`
	Address netip.Addr `json:"address"`
	// Node is this master's name, and API the address of its API server.
	Node string         `json:"node"`
	API  netip.AddrPort `json:"api"`
	// CA is the path of the cluster's CA, without .crt and .key.
	CA string `json:"ca"`
}
