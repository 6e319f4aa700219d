package record

import (
	"fmt"
	"slices"
	"time"
)

// KeyKind names keys that are replaced together, as the command rotate does.
type KeyKind string

// The kinds of key.
const (
	CAs           KeyKind = "ca"
	TokenKey      KeyKind = "service-account-key"
	EncryptionKey KeyKind = "encryption-key"
)

// KeyKinds lists them all.
func KeyKinds() []KeyKind { return []KeyKind{CAs, TokenKey, EncryptionKey} }

// Noun names the kind in a sentence.
func (k KeyKind) Noun() string {
	return map[KeyKind]string{CAs: "CAs", TokenKey: "service account key", EncryptionKey: "encryption key"}[k]
}

// Stage is a part of a rotation. It begins only when every master has finished the one before.
type Stage string

// The stages.
const (
	// Trust accepts the new keys beside the old, which still sign and write.
	Trust Stage = "trust"
	// Switch signs and writes with the new keys, and still accepts the old.
	Switch Stage = "switch"
	// Drop leaves only the new keys.
	Drop Stage = "drop"
)

// Stages lists them in order.
func Stages() []Stage { return []Stage{Trust, Switch, Drop} }

// Before says whether the stage comes before another.
func (s Stage) Before(other Stage) bool {
	return slices.Index(Stages(), s) < slices.Index(Stages(), other)
}

// Arrange gives the keys that a stage has, the one that signs or writes first. There is at least one old key, unless they are dropped.
func Arrange[K any](stage Stage, old []K, fresh K) []K {
	switch {
	case stage == Drop || len(old) == 0:
		return []K{fresh}
	case stage == Switch:
		return slices.Concat([]K{fresh}, old)
	}
	return slices.Concat(old[:1], []K{fresh}, old[1:])
}

// Keys is what the cluster remembers of its rotations. It holds no secret: the keys themselves are in the masters' own files.
type Keys struct {
	// CAs has the fingerprint of each CA that the cluster was given after its first, in order.
	CAs []string `json:"cas,omitempty"`
	// Bridges are certificates in PEM by which earlier CAs vouch for their successors, the newest first.
	Bridges  string    `json:"bridges,omitempty"`
	Rotation *Rotation `json:"rotation,omitempty"`
	// Rotated has the last rotation of each kind that has ended.
	Rotated map[KeyKind]Ended `json:"rotated,omitempty"`
}

// Ended is a rotation that has. New is as in Rotation, and tells a master's copy from before it from the others.
type Ended struct {
	At  time.Time `json:"at"`
	New []string  `json:"new"`
}

// InUse is a rotation for which only the files that hold what the last ones have brought have the new keys.
func (k Keys) InUse() Rotation {
	r := Rotation{Stage: Drop}
	for _, ended := range k.Rotated {
		r.New = append(r.New, ended.New...)
	}
	return r
}

// Rotation is one that has not ended.
type Rotation struct {
	Of KeyKind `json:"of"`
	// Stage is the one that hosts are being brought to, or have reached.
	Stage Stage `json:"stage"`
	// New tells the new keys from the old: the CAs' fingerprints, the token key's ID, or the encryption key's name.
	New   []string  `json:"new"`
	Began time.Time `json:"began"`
	// Published is the time from which a pod that starts has the new CA.
	Published time.Time `json:"published,omitzero"`
}

// Rotates says whether keys of this kind are being replaced.
func (k Keys) Rotates(kind KeyKind) bool { return k.Rotation != nil && k.Rotation.Of == kind }

// PodsLackCA says that a rotation has dropped CAs that had expired, and has yet to publish the new ones.
func (k Keys) PodsLackCA() bool {
	return k.Rotates(CAs) && k.Rotation.Stage == Drop && k.Rotation.Published.IsZero()
}

// ReplacedSince lists the kinds of which the cluster has taken new keys into use since it had the earlier ones.
func (k Keys) ReplacedSince(earlier Keys) (kinds []KeyKind) {
	for _, kind := range KeyKinds() {
		if k.Rotated[kind].At.After(earlier.Rotated[kind].At) || k.Rotates(kind) && (!earlier.Rotates(kind) || earlier.Rotation.Stage != k.Rotation.Stage) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func (k Keys) check() error {
	if r := k.Rotation; r != nil && (!slices.Contains(KeyKinds(), r.Of) || !slices.Contains(Stages(), r.Stage) || len(r.New) == 0) {
		return fmt.Errorf("its rotation of %q has no known kind, stage or keys", r.Of)
	}
	return nil
}

// Revoked is an admin kubeconfig that a restore must not bring back.
type Revoked struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
}

// AllCAs has the fingerprint of every CA that the cluster has had, in order. A nil record has none.
func (c *Cluster) AllCAs() []string {
	if c == nil {
		return nil
	}
	return slices.Concat([]string{c.Cluster.CA}, c.Keys.CAs)
}

// HasHad says whether a CA with this fingerprint is the cluster's, or was.
func (c *Cluster) HasHad(fingerprint string) bool { return slices.Contains(c.AllCAs(), fingerprint) }
