package snapshot

import (
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/record"
)

// tokenLife is the longest that kubelet keeps a pod's token before it asks for another.
const tokenLife = 24 * time.Hour

// HasDroppedTokens says whether pods on the host have tokens of a key that a rotation or a restore has dropped, or is dropping.
// They cannot call the API.
func (s *Snapshot) HasDroppedTokens(h *Host) bool {
	if s.Record == nil || h.Facts == nil || !h.Facts.HasOtherTokens(s.Keys.TokenKey) {
		return false
	}
	keys := s.Record.Keys
	if keys.Rotates(record.TokenKey) {
		return keys.Rotation.Stage == record.Drop
	}
	recent := func(t time.Time) bool { return s.Now.Sub(t) < tokenLife }
	// A flag of the user's may name another key to sign with.
	signs := slices.ContainsFunc(s.Hosts, func(other *Host) bool {
		return other.Facts != nil && slices.Contains(other.Facts.TokenKeys, s.Keys.TokenKey)
	})
	return signs && (recent(keys.Rotated[record.TokenKey].At) || recent(time.Unix(int64(s.Record.Epoch), 0)))
}

// HasOtherTokens says whether a pod on the host is known to have a token of another key than this one.
func (f *Facts) HasOtherTokens(key string) bool {
	return key != "" && slices.ContainsFunc(f.TokenKeys, func(id string) bool { return id != key })
}
