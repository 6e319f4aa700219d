// Package etcd reads and changes etcd's membership, through connections that the caller makes.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/render"
)

// answerLimit is how long a member may take before it counts as not healthy.
const answerLimit = 4 * time.Second

// Client reaches the members of one cluster.
type Client struct {
	TLS  *tls.Config
	Dial func(context.Context, netip.AddrPort) (net.Conn, error)
	// DialFrom connects from the host of the member at an address, or fails with ErrNoWay.
	DialFrom func(ctx context.Context, from netip.Addr, to netip.AddrPort) (net.Conn, error)
	// Seeds gives the members to ask first.
	Seeds func() []netip.Addr
}

// at runs do against exactly one member.
func (c *Client) at(ctx context.Context, ip netip.Addr, do func(*clientv3.Client) error) error {
	address := netip.AddrPortFrom(ip, 2379)
	// gRPC would retry a refused connection until ctx ends, so the first is made here, where it fails at once.
	conn, err := c.Dial(ctx, address)
	if err != nil {
		return fmt.Errorf("etcd at %s: %w", ip, err)
	}
	defer conn.Close()
	first := make(chan net.Conn, 1)
	first <- conn
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"https://" + address.String()}, TLS: c.TLS, Logger: zap.NewNop(), Context: ctx,
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			select {
			case conn := <-first:
				return conn, nil
			default:
				return c.Dial(ctx, address)
			}
		})},
	})
	if err == nil {
		defer client.Close()
		err = do(client)
	}
	if err != nil {
		return fmt.Errorf("etcd at %s: %w", ip, err)
	}
	return nil
}

// List gives the member list as a quorum confirms it, with only the member that answered known to be healthy.
func (c *Client) List(ctx context.Context) (quorum.Members, error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	type answer struct {
		members quorum.Members
		err     error
	}
	seeds := c.Seeds()
	answers := make(chan answer, len(seeds))
	for _, ip := range seeds {
		go func() {
			var a answer
			a.err = c.at(ctx, ip, func(client *clientv3.Client) (err error) {
				a.members, err = list(ctx, client)
				return err
			})
			answers <- a
		}()
	}
	failure := errors.New("no master answers")
	for range seeds {
		a := <-answers
		if a.err == nil {
			return a.members, nil
		}
		failure = a.err
	}
	return nil, fmt.Errorf("etcd has no quorum or cannot be reached (%w)", failure)
}

func list(ctx context.Context, client *clientv3.Client) (quorum.Members, error) {
	response, err := client.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	var members quorum.Members
	for _, m := range response.Members {
		member := quorum.Member{
			ID: m.ID, Name: m.Name, Learner: m.IsLearner, Started: len(m.ClientURLs) > 0, Healthy: m.ID == response.Header.MemberId,
		}
		for _, peer := range m.PeerURLs {
			if u, err := url.Parse(peer); err == nil && !member.IP.IsValid() {
				member.IP, _ = netip.ParseAddr(u.Hostname()) // One that has only a name cannot be reached, and counts as down.
			}
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b quorum.Member) int { return a.IP.Compare(b.IP) })
	return members, nil
}

// Members gives the member list with each member's health and links, from evidence taken just now.
func (c *Client) Members(ctx context.Context) (quorum.Members, error) {
	members, err := c.List(ctx)
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	var dials []quorum.Dial
	var group sync.WaitGroup
	listed := slices.Clone(members)
	group.Go(func() { dials = c.dialPeers(ctx, listed) })
	for i := range members {
		m := &members[i]
		group.Go(func() {
			m.Healthy = m.IP.IsValid() && nil == c.at(ctx, m.IP, func(client *clientv3.Client) error { return examine(ctx, client, m) })
		})
	}
	group.Wait()
	return members.WithLinks(dials), err
}

// examine notes whether the member leads and which alarm it knows of, and fails unless it is healthy.
func examine(ctx context.Context, client *clientv3.Client, m *quorum.Member) error {
	status, err := client.Status(ctx, client.Endpoints()[0])
	if err != nil {
		return err
	}
	if status.Header.MemberId != m.ID || status.Leader == 0 {
		return errors.New("it is another member, or has no leader")
	}
	m.Leader, m.Space = status.Leader == m.ID, quorum.Space{Size: status.DbSize, InUse: status.DbSizeInUse, Quota: status.DbSizeQuota}
	alarm := alarmIn(status.Errors)
	// A member that is cut off, or far behind, still names a leader. This read needs a quorum's word, and all before it applied.
	// Neither a learner nor a corrupt member serves it.
	if !m.Learner && alarm != quorum.Corrupt {
		if _, err := client.Get(ctx, "health", clientv3.WithCountOnly()); err != nil {
			return err
		}
	}
	m.Alarm = alarm
	if len(status.Errors) > 0 {
		return errors.New("it reports errors")
	}
	return nil
}

// alarmIn picks the graver alarm. Every member reports all of the cluster's.
func alarmIn(reported []string) quorum.Alarm {
	for _, alarm := range []quorum.Alarm{quorum.Corrupt, quorum.NoSpace} {
		if slices.ContainsFunc(reported, func(text string) bool { return strings.Contains(text, string(alarm)) }) {
			return alarm
		}
	}
	return ""
}

// survivor picks the best linked readable voter other than the one at ip, one of the seeds if it can.
func (c *Client) survivor(members quorum.Members, ip netip.Addr) (quorum.Member, error) {
	var best quorum.Member
	others := members.Without(ip)
	for _, candidate := range append(c.Seeds(), others.Voters()...) {
		if m, ok := others.At(candidate); ok && m.Readable() && (best.ID == 0 || len(m.CutFrom) < len(best.CutFrom)) {
			best = m
		}
	}
	if best.ID != 0 {
		return best, nil
	}
	return quorum.Member{}, errors.New("no other etcd voter is healthy")
}

// change reads the list afresh, lets decide choose a call from it, and makes that call on a survivor.
func (c *Client) change(ctx context.Context, ip netip.Addr, decide func(quorum.Members) (call, error)) error {
	members, err := c.Members(ctx)
	if err != nil {
		return err
	}
	do, err := decide(members)
	if do == nil || err != nil {
		return err
	}
	survivor, err := c.survivor(members, ip)
	if err != nil {
		return err
	}
	return c.at(ctx, survivor.IP, do)
}

type call = func(*clientv3.Client) error

// AddLearner adds a member at ip that does not vote yet, unless there is one.
func (c *Client) AddLearner(ctx context.Context, ip netip.Addr) error {
	return c.change(ctx, ip, func(members quorum.Members) (call, error) {
		if _, ok := members.At(ip); ok {
			return nil, nil
		}
		return func(client *clientv3.Client) error {
			_, err := client.MemberAddAsLearner(ctx, []string{render.PeerURL(ip)})
			return err
		}, members.CanAdd(ip)
	})
}

// Promote makes the learner at ip a voter. etcd refuses until it has caught up.
func (c *Client) Promote(ctx context.Context, ip netip.Addr) error {
	return c.change(ctx, ip, func(members quorum.Members) (call, error) {
		m, ok := members.At(ip)
		switch {
		case !ok:
			return nil, fmt.Errorf("etcd has no member at %s", ip)
		case !m.Learner:
			return nil, nil
		case !m.Healthy:
			return nil, errors.New("its etcd does not answer yet")
		}
		return func(client *clientv3.Client) error {
			_, err := client.MemberPromote(ctx, m.ID)
			return err
		}, members.CanAdd(ip)
	})
}

// Remove takes the member at ip out if quorum allows. It returns nil only when a survivor's list no longer has it.
func (c *Client) Remove(ctx context.Context, ip netip.Addr) error {
	err := c.change(ctx, ip, func(members quorum.Members) (call, error) {
		m, ok := members.At(ip)
		if !ok {
			return nil, nil
		}
		return func(client *clientv3.Client) error {
			_, err := client.MemberRemove(ctx, m.ID)
			return err
		}, members.CanRemove(ip)
	})
	if err != nil {
		return err
	}
	return c.ConfirmGone(ctx, ip)
}

// ConfirmGone returns nil only if a quorum says that no member is at ip.
func (c *Client) ConfirmGone(ctx context.Context, ip netip.Addr) error {
	members, err := c.List(ctx)
	if _, ok := members.At(ip); ok {
		return fmt.Errorf("etcd still has a member at %s", ip)
	}
	return err
}

// MoveLeaderOff hands the lead to a survivor if the member at ip has it.
func (c *Client) MoveLeaderOff(ctx context.Context, ip netip.Addr) error {
	members, err := c.Members(ctx)
	if m, _ := members.At(ip); err != nil || !m.Leader {
		return err
	}
	survivor, err := c.survivor(members, ip)
	if err != nil {
		return err
	}
	return c.at(ctx, ip, func(client *clientv3.Client) error {
		_, err := client.MoveLeader(ctx, survivor.ID)
		return err
	})
}
