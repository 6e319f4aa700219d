package vip

import (
	"net/netip"
	"time"
)

// Renewal is the JSON file that a master's commands take as --config.
type Renewal struct {
	Format int `json:"format"`
	// Node is this master's name, and API the address of its API server.
	Node string         `json:"node"`
	API  netip.AddrPort `json:"api"`
	// Record is the cluster's record, which tells the members and their addresses.
	Record string `json:"record"`
	// CAs are the paths of the CAs without .crt and .key. The first is the cluster's own.
	CAs []string `json:"cas"`
	// Lifetime is that of a renewed certificate, in nanoseconds.
	Lifetime     time.Duration `json:"lifetime"`
	Certificates []Certificate `json:"certificates"`
	// Restarts is a file that gets a line for each static pod that must restart. Whoever restarts them removes it.
	Restarts string `json:"restarts"`
}

// Certificate is a certificate's file, or a kubeconfig with one inside, that a master renews if it has it.
type Certificate struct {
	Path string `json:"path"`
	// Pod is the static pod that reads the file only as it starts.
	Pod string `json:"pod,omitempty"`
	// Stamp is a file that holds the certificate's expiry, in Unix seconds.
	Stamp string `json:"stamp,omitempty"`
}
