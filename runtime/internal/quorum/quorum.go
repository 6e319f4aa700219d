// Package quorum judges changes to etcd's membership by the cluster that they would leave.
package quorum

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Member is one member of etcd. One whose health is unknown is not healthy.
type Member struct {
	ID      uint64
	Name    string
	IP      netip.Addr
	Learner bool
	// Started says that the member has at some time served the cluster.
	Started bool
	// Healthy says that a voter has served a linearizable read, or that a learner follows a leader.
	Healthy bool
	Leader  bool
	// CutFrom lists the healthy members with which this one has no proven connection.
	CutFrom []netip.Addr
	// Alarm is set if an alarm of the cluster is all that keeps the member from being healthy.
	Alarm Alarm
	// Maintenance says that it counts as not healthy because it may go at any moment.
	Maintenance bool
	Space       Space
}

// Alarm is a state in which etcd refuses writes, until someone disarms it.
type Alarm string

// etcd's alarms.
const (
	NoSpace Alarm = "NOSPACE"
	Corrupt Alarm = "CORRUPT"
)

// Readable says whether the member is a voter whose data can be trusted. That of a full one can.
func (m Member) Readable() bool { return !m.Learner && (m.Healthy || m.Alarm == NoSpace) }

// CheckAlarms fails if a member reports an alarm.
func (ms Members) CheckAlarms() error {
	const raised = "etcd has raised the alarm %s, and takes no writes\n  %s"
	switch {
	case ms.Raised(Corrupt):
		return fmt.Errorf(raised, Corrupt, "restore a backup from before it; see docs/recovery.md")
	case ms.Raised(NoSpace):
		return fmt.Errorf(raised, NoSpace, "delete what fills it, then run: installer defrag")
	}
	return nil
}

// Members is etcd's member list.
type Members []Member

func (m Member) String() string {
	if m.Name == "" {
		return m.IP.String()
	}
	return m.Name
}

// At finds the member with this peer address.
func (ms Members) At(ip netip.Addr) (Member, bool) {
	if i := slices.IndexFunc(ms, func(m Member) bool { return m.IP == ip }); i >= 0 {
		return ms[i], true
	}
	return Member{}, false
}

// Without gives the list after the member at ip has left.
func (ms Members) Without(ip netip.Addr) Members {
	return slices.DeleteFunc(slices.Clone(ms), func(m Member) bool { return m.IP == ip })
}

// WithVoter gives the list after the member at ip has become a healthy voter.
func (ms Members) WithVoter(name string, ip netip.Addr) Members {
	return append(ms.Without(ip), Member{Name: name, IP: ip, Started: true, Healthy: true})
}

// Voters lists the voters' addresses in order.
func (ms Members) Voters() []netip.Addr {
	var ips []netip.Addr
	for _, m := range ms {
		if !m.Learner {
			ips = append(ips, m.IP)
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips
}

// Down names the voters that are not healthy.
func (ms Members) Down() []string {
	var names []string
	for _, m := range ms {
		if m.Maintenance {
			names = append(names, m.String()+" in maintenance")
		} else if !m.Learner && !m.Healthy {
			names = append(names, m.String())
		}
	}
	return names
}

// HasQuorum says whether most voters are healthy and all of those reach each other.
func (ms Members) HasQuorum() bool { return ms.largestGroup()*2 > len(ms.Voters()) }

func (ms Members) tally() string {
	voters, down := len(ms.Voters()), ms.Down()
	text := fmt.Sprintf("%d of %d voters healthy", voters-len(down), voters)
	if len(down) > 0 {
		text += " (down: " + strings.Join(down, ", ") + ")"
	}
	if err := ms.CheckLinks(); err != nil {
		text += " and " + err.Error()
	}
	return text
}

// CanRemove refuses unless etcd has quorum now and would keep it without the member at ip.
func (ms Members) CanRemove(ip netip.Addr) error {
	after := ms.Without(ip)
	switch {
	case len(after.Voters()) == 0:
		return errors.New("it is the last master")
	case !ms.HasQuorum():
		return fmt.Errorf("etcd has no quorum: %s", ms.tally())
	case !after.HasQuorum():
		return fmt.Errorf("etcd would lose quorum, with %s", after.tally())
	}
	return nil
}

// CanRestart refuses unless the other voters keep quorum while the member at ip is away. One or two voters cannot, and
// pause instead, so there the other need only be healthy.
func (ms Members) CanRestart(ip netip.Addr) error {
	voters, others := len(ms.Voters()), ms.Without(ip)
	if others.largestGroup() < min(voters/2+1, len(others.Voters())) {
		return fmt.Errorf("etcd would lose quorum meanwhile, with %s", ms.tally())
	}
	return nil
}

// CanAdd refuses unless every voter is healthy, all members are linked, and no other member is joining.
func (ms Members) CanAdd(ip netip.Addr) error {
	if len(ms.Down())+len(ms.Cuts()) > 0 {
		return fmt.Errorf("etcd takes no new member with %s", ms.tally())
	}
	for _, m := range ms {
		if m.Learner && m.IP != ip {
			return fmt.Errorf("etcd takes one new member at a time, and %s has not finished joining", m)
		}
	}
	return nil
}
