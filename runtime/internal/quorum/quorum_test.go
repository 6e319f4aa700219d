package quorum

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func at(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}) }

// members reads V and v as a healthy and a dead voter, and L and l as learners.
func members(letters string) (ms Members) {
	for i, letter := range letters {
		ms = append(ms, Member{IP: at(i), Learner: letter == 'L' || letter == 'l', Healthy: letter == 'V' || letter == 'L'})
	}
	return ms
}

func TestChangesToTheFirstMemberAreJudgedByWhatTheyLeave(t *testing.T) {
	remove, add := Members.CanRemove, Members.CanAdd
	for _, c := range []struct {
		judge         func(Members, netip.Addr) error
		members, want string
	}{
		{remove, "V", "last master"},
		{remove, "VL", "last master"},
		{remove, "VV", ""},
		{remove, "vV", "no quorum"},
		{remove, "vVV", ""},
		{remove, "VVv", "would lose quorum, with 1 of 2 voters healthy (down: 192.0.2.2)"},
		{remove, "VVvL", "would lose quorum"},
		{remove, "VVVv", ""},
		{remove, "VVVvv", "would lose quorum"},
		{remove, "lV", ""},
		{add, "lV", ""},
		{add, "LVVv", "no new member"},
		{add, "VVl", "one new member at a time"},
	} {
		if err := c.judge(members(c.members), at(0)); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.members, err, c.want)
		}
	}
}

// cut links every pair but those given as two digits.
func cut(letters, pairs string) Members {
	var dials []Dial
	for from := range len(letters) {
		for to := range len(letters) {
			dials = append(dials, Dial{at(from), at(to), !strings.Contains(pairs, fmt.Sprint(from*10 + to + 100)[1:])})
		}
	}
	return members(letters).WithLinks(dials)
}

func TestSurvivorsMustReachEachOther(t *testing.T) {
	remove, restart, add := Members.CanRemove, Members.CanRestart, Members.CanAdd
	for _, c := range []struct {
		judge   func(Members, netip.Addr) error
		members Members
		want    string
	}{
		{remove, cut("VVV", ""), ""},
		{remove, cut("VVV", "12"), "would lose quorum, with 2 of 2 voters healthy and no connection on TCP 2380 between 192.0.2.1 and 192.0.2.2"},
		{remove, cut("VVV", "21"), "would lose quorum"},
		{remove, cut("VVV", "01"), ""},
		{remove, cut("VVVVV", "12"), ""},
		{remove, cut("VVVVV", "12 34"), "would lose quorum"},
		{remove, members("VVV").WithLinks([]Dial{{at(0), at(1), true}, {at(0), at(2), true}}), "would lose quorum"},
		{remove, members("VVV").WithLinks([]Dial{{at(1), at(2), true}}), ""},
		{restart, cut("V", ""), ""},
		{restart, cut("VV", ""), ""},
		{restart, cut("Vv", ""), "would lose quorum"},
		{restart, cut("VVV", "12"), "would lose quorum"},
		{restart, cut("VVv", ""), "would lose quorum"},
		{restart, cut("VVVv", ""), "would lose quorum"},
		{restart, cut("VVVVv", ""), ""},
		{add, cut("LVVV", "02"), "no new member"},
	} {
		if err := c.judge(c.members, at(0)); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", []Member(c.members), err, c.want)
		}
	}
}

func TestARemovalIsAllowedOnlyWithAMajorityBeforeAndAfter(t *testing.T) {
	majority := func(letters string) bool { return strings.Count(letters, "V") > strings.Count(letters, "v") }
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.StringMatching(`[VvLl]{1,9}`).Draw(t, "members")
		i := rapid.IntRange(0, len(letters)-1).Draw(t, "leaving")
		if err := members(letters).CanRemove(at(i)); (err == nil) != (majority(letters) && majority(letters[:i]+letters[i+1:])) {
			t.Fatalf("got %v", err)
		}
	})
}
