package snapshot

import (
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/record"
)

// tokenLife is the longest that kubelet keeps a pod's token before it asks for another.
const tokenLife = 24 * time.Hour

// HasDroppedTokens says whether pods on the host have tokens of a key that a rotation drops, or has dropped. They cannot call the API.
func (s *Snapshot) HasDroppedTokens(h *Host) bool {
	if s.Record == nil || h.Facts == nil || s.Keys.TokenKey == "" {
		return false
	}
	keys := s.Record.Keys
	dropped := s.Now.Sub(keys.Rotated[record.TokenKey].At) < tokenLife
	if keys.Rotates(record.TokenKey) {
		dropped = keys.Rotation.Stage == record.Drop
	}
	return dropped && slices.ContainsFunc(h.Facts.TokenKeys, func(id string) bool { return id != s.Keys.TokenKey })
}
