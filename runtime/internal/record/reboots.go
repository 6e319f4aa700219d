package record

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/format"
)

const (
	rebootsFormat = 1
	// RoundLife is how long a round that makes no progress can be resumed. It spans a weekend, and not the time to next
	// week's run, which must reach every host.
	RoundLife = 72 * time.Hour
	// keptRounds bounds the stored size.
	keptRounds = 5
)

// Reboots is what the cluster remembers of the rolling reboots that have begun and not ended. Its methods leave it as it is.
type Reboots struct {
	Format int     `json:"format"`
	Rounds []Round `json:"rounds"`
}

// RoundKey tells which command line a round belongs to, by digests.
type RoundKey struct {
	// Job stands for what is done on each host, and Selection for the flags that chose the hosts.
	Job       string `json:"job"`
	Selection string `json:"selection"`
}

// Round is one rolling reboot, over however many runs it takes.
type Round struct {
	RoundKey
	Began   time.Time `json:"began"`
	Touched time.Time `json:"touched"`
	// Turns has the hosts, by node name, that have got as far as their reboot.
	Turns map[string]Turn `json:"turns,omitempty"`
}

// Turn is how far a host has got.
type Turn struct {
	// Boot is the ID of the boot that it was told to end.
	Boot string `json:"boot,omitempty"`
	Done bool   `json:"done,omitempty"`
}

// DecodeReboots refuses only a newer format. A damaged record counts as none: that repeats reboots, and the plan shows them.
func DecodeReboots(data []byte) (r Reboots, _ error) {
	damage := json.Unmarshal(data, &r)
	if err := format.Check("the cluster's record of reboots", r.Format, rebootsFormat); err != nil || damage != nil {
		return Reboots{}, err
	}
	return r, nil
}

// Open finds a round that can be resumed.
func (r Reboots) Open(key RoundKey, now time.Time) (Round, bool) {
	if i := slices.IndexFunc(r.Rounds, func(o Round) bool { return o.RoundKey == key && !o.lapsed(now) }); i >= 0 {
		return r.Rounds[i], true
	}
	return Round{}, false
}

func (o Round) lapsed(now time.Time) bool { return now.Sub(o.Touched) > RoundLife }

// Without ends a round, and drops those that have lapsed.
func (r Reboots) Without(key RoundKey, now time.Time) Reboots {
	rounds := slices.DeleteFunc(slices.Clone(r.Rounds), func(o Round) bool { return o.RoundKey == key || o.lapsed(now) })
	return Reboots{rebootsFormat, rounds}
}

// With begins a round, in place of any with the same key.
func (r Reboots) With(key RoundKey, began time.Time) Reboots {
	rounds := append(r.Without(key, began).Rounds, Round{RoundKey: key, Began: began, Touched: began})
	return Reboots{rebootsFormat, rounds[max(len(rounds)-keptRounds, 0):]}
}

// Noting notes a host's turn. One that is done is so for every round of the same job, so that a host can be given a run of
// its own in the middle of a larger one.
func (r Reboots) Noting(key RoundKey, node string, turn Turn, now time.Time) Reboots {
	r.Rounds = slices.Clone(r.Rounds)
	for i, o := range r.Rounds {
		if o.RoundKey == key {
			o.Touched = now
		} else if o.Job != key.Job || !turn.Done {
			continue
		}
		o.Turns = maps.Collect(maps.All(o.Turns))
		o.Turns[node] = turn
		r.Rounds[i] = o
	}
	return r
}
