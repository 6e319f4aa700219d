// Package vip is the contract between the installer and installer-vip, the
// program that routes the API's virtual IP on each worker, and on each master
// renews certificates and may hold the floating address. It holds only the formats
// that the two exchange, so it builds on every system.
package vip

import "net/netip"

// Version is installer-vip's own version and the tag of its image. It is apart
// from the installer's so that a new installer does not restart the program needlessly.
// Versions of one major take the same Config and commands.
const Version = "1.4.0"

// Format is the version of Config, Renewal, Floating, Masters and Status. Newer ones are refused.
const Format = 1

// The ConfigMap that lists the masters. Anonymous clients must be allowed to
// get and watch this one name.
const (
	ConfigMapNamespace = "kube-public"
	ConfigMapName      = "installer-masters"
	ConfigMapKey       = "masters.json"
)

// RegistryPort is the local registry's port, on the VIP and on every master.
const RegistryPort = 5000

// The files in Config.StateDir.
const (
	MastersFile = "masters.json"
	StatusFile  = "status.json"
)

// Config is the JSON file that installer-vip's commands take as --config.
type Config struct {
	Format int `json:"format"`
	// VIP is the virtual address. The masters and NodeIP are of its family.
	VIP netip.Addr `json:"vip"`
	// Port is the API's port, on the VIP and on every master.
	Port uint16 `json:"port"`
	// NodeIP is the node's own address, from which the VIP is routed.
	NodeIP netip.Addr `json:"nodeIP"`
	// Mode is "auto", "ipvs" or "nftables".
	Mode string `json:"mode"`
	// ServerName is the name to verify in the masters' certificates.
	ServerName string `json:"serverName"`
	// CAFile holds the cluster's CA certificates, as PEM.
	CAFile string `json:"caFile"`
	// StateDir holds MastersFile and StatusFile.
	StateDir string `json:"stateDir"`
	// Listen is where health and metrics are served. Unset, they are not served.
	Listen netip.AddrPort `json:"listen"`
	// Registry is the name in the certificates of the masters' registries. If set, RegistryPort is routed too.
	Registry string `json:"registry,omitempty"`
}

// Masters is the JSON of the ConfigMap's value and of MastersFile.
type Masters struct {
	Format    int          `json:"format"`
	Addresses []netip.Addr `json:"addresses"`
}

// Status is the JSON of StatusFile, of /status and of the status command.
type Status struct {
	Format  int    `json:"format"`
	Version string `json:"version"`
	// Mode is "ipvs", "nftables", or "none" when the kernel has no table for the VIP.
	Mode     string    `json:"mode"`
	Backends []Backend `json:"backends"`
}

// Backend is one master as a node sees it.
type Backend struct {
	Address netip.Addr `json:"address"`
	// State is "ready", "not-ready", "down" or "unknown".
	State string `json:"state"`
	// Routed says whether new connections go to this master.
	Routed bool `json:"routed"`
}
