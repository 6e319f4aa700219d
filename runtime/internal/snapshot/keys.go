package snapshot

import (
	"slices"
	"time"
)

// Keys describes the keys that every master should hold now. It has no secret.
type Keys struct {
	// CA is the fingerprint of the CA that signs, and CACert all that hosts are to trust.
	CA     string
	CACert []byte
	// TokenKey is the ID of the key that signs service account tokens.
	TokenKey string
	// Expired says that a CA has. CanBridge says that the cluster's may vouch for its successor.
	Expired, CanBridge bool
	// EncryptionLimit says why the encryption key cannot be rotated, in words that follow the file's name.
	EncryptionLimit string
	// NewLost says that no master holds the new keys of the record's rotation.
	NewLost bool
}

// KeyUsers is who depends on the cluster's keys, and is not the installer's to give new ones.
type KeyUsers struct {
	Workloads []Workload
	Tokens    []StoredToken
}

// Workload is the running pods of one controller, or a pod with none, that are given the cluster's CA.
type Workload struct {
	// Name reads NAMESPACE/KIND/NAME.
	Name string
	// Started is when its oldest container did.
	Started time.Time
	// Managed says that a rotation restarts it: it is one of the system's, or an aggregated API server.
	Managed bool
}

// StoredToken is a Secret with a service account token that never expires.
type StoredToken struct{ Name, KeyID string }

// Admin is an admin kubeconfig, as its ClusterRoleBinding describes it.
type Admin struct {
	Name            string
	Issued, Expires time.Time
	// CA is the fingerprint of its issuer.
	CA string
}

// What an admin kubeconfig's certificate names. The group has no rights, and only tells admins from other users.
const (
	AdminPrefix = "installer:admin:"
	AdminGroup  = "installer:admins"
)

// User is the name under which it logs in, and that of its binding.
func (a Admin) User() string { return AdminPrefix + a.Name }

// Works says whether its certificate still logs in to a cluster that trusts these CAs.
func (a Admin) Works(now time.Time, trusted []string) bool {
	return now.Before(a.Expires) && slices.Contains(trusted, a.CA)
}
