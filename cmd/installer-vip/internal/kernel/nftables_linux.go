package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/installer/installer/cmd/installer-vip/internal/table"
)

const (
	tableName = "installer-vip"
	// Just ahead of the usual dstnat (-100) and filter (0), where kube-proxy and
	// flannel are. The filter hook is also behind IPVS's (-98).
	natPriority   nftables.ChainPriority = -110
	guardPriority nftables.ChainPriority = -10
)

// nftTable is the program's own table. Its nat chains balance new connections.
// Its guard chains reset a packet that still names the VIP after both nftables
// and IPVS have seen it: the flow is lost, and the sender would otherwise retry for minutes.
type nftTable struct {
	suffix  string // tells the tables of further ports from the API's
	service netip.AddrPort
	conn    *nftables.Conn
	left    []chain // what the last ensure that worked left in the kernel
}

type rule []expr.Any

type chain struct {
	*nftables.Chain
	rules []rule
}

func (n *nftTable) table() *nftables.Table {
	if n.service.Addr().Is4() {
		return &nftables.Table{Name: tableName + n.suffix, Family: nftables.TableFamilyIPv4}
	}
	return &nftables.Table{Name: tableName + n.suffix, Family: nftables.TableFamilyIPv6}
}

func (n *nftTable) chains(routed []netip.Addr) []chain {
	t := n.table()
	var balance []rule
	for i, a := range routed {
		r := n.matchService()
		if left := len(routed) - i; left > 1 {
			// Random, since counters would send every node's first connection to the same master.
			r = append(r,
				&expr.Numgen{Register: 1, Type: unix.NFT_NG_RANDOM, Modulus: uint32(left)},
				&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: make([]byte, 4)})
		}
		balance = append(balance, append(r,
			&expr.Immediate{Register: 1, Data: a.AsSlice()},
			&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(t.Family), RegAddrMin: 1}))
	}
	guard := []rule{append(n.matchService(), &expr.Reject{Type: unix.NFT_REJECT_TCP_RST})}

	base := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority nftables.ChainPriority) *nftables.Chain {
		return &nftables.Chain{Table: t, Name: name, Type: kind, Hooknum: hook, Priority: &priority}
	}
	return []chain{
		{base("output", nftables.ChainTypeNAT, nftables.ChainHookOutput, natPriority), balance},
		{base("prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, natPriority), balance},
		{base("guard-output", nftables.ChainTypeFilter, nftables.ChainHookOutput, guardPriority), guard},
		{base("guard-forward", nftables.ChainTypeFilter, nftables.ChainHookForward, guardPriority), guard},
	}
}

func (n *nftTable) matchService() rule {
	address, offset := n.service.Addr().AsSlice(), uint32(24)
	if n.service.Addr().Is4() {
		offset = 16
	}
	return rule{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: uint32(len(address))},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: address},
		&expr.Meta{Register: 1, Key: expr.MetaKeyL4PROTO},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: []byte{unix.IPPROTO_TCP}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: binary.BigEndian.AppendUint16(nil, n.service.Port())},
	}
}

// sameStep compares what decides routing. The kernel fills in other fields, differently from version to version.
func sameStep(a, b expr.Any) bool {
	switch a := a.(type) {
	case *expr.Cmp:
		b, ok := b.(*expr.Cmp)
		return ok && a.Op == b.Op && slices.Equal(a.Data, b.Data)
	case *expr.Immediate:
		b, ok := b.(*expr.Immediate)
		return ok && slices.Equal(a.Data, b.Data)
	case *expr.Numgen:
		b, ok := b.(*expr.Numgen)
		return ok && *a == *b
	case *expr.Payload:
		b, ok := b.(*expr.Payload)
		return ok && a.Base == b.Base && a.Offset == b.Offset
	}
	return fmt.Sprintf("%T", a) == fmt.Sprintf("%T", b)
}

// find returns nil when the table is absent, as it is in a kernel without nftables.
func (n *nftTable) find() (*nftables.Table, error) {
	var tables []*nftables.Table
	err := n.open()
	if err == nil {
		tables, err = n.conn.ListTablesOfFamily(n.table().Family)
	}
	if err != nil {
		n.close()
		if errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP) {
			return nil, nil
		}
		return nil, fmt.Errorf("cannot read nftables: %w", err)
	}
	if i := slices.IndexFunc(tables, func(t *nftables.Table) bool { return t.Name == tableName+n.suffix }); i >= 0 {
		return tables[i], nil
	}
	return nil, nil
}

func (n *nftTable) open() (err error) {
	if n.conn == nil {
		n.conn, err = nftables.New(nftables.AsLasting())
	}
	return err
}

// close also follows every error, since unread answers would be taken for those of the next request.
func (n *nftTable) close() {
	if n.conn != nil {
		_ = n.conn.CloseLasting()
		n.conn = nil
	}
}

func (n *nftTable) holds(chains []chain) bool {
	// A flag would be "dormant", which turns the table off.
	if t, err := n.find(); err != nil || t == nil || t.Flags != 0 {
		return false
	}
	for _, c := range chains {
		have, err := n.conn.GetRules(c.Table, c.Chain)
		if err != nil {
			n.close()
			return false
		}
		if !slices.EqualFunc(have, c.rules, func(h *nftables.Rule, w rule) bool { return slices.EqualFunc(h.Exprs, w, sameStep) }) {
			return false
		}
	}
	return true
}

// ensure replaces the table in one transaction if it differs. Flows live in conntrack and do not notice.
func (n *nftTable) ensure(routed []netip.Addr) (effect, error) {
	chains := n.chains(routed)
	if n.holds(chains) {
		n.left = chains
		return untouched, nil
	}
	tampered := n.left != nil && !n.holds(n.left)
	err := n.open()
	if err == nil {
		// Adding first lets the deletion succeed when there is no table.
		n.conn.DelTable(n.conn.AddTable(n.table()))
		n.conn.AddTable(n.table())
		for _, c := range chains {
			if len(c.rules) > 0 {
				n.conn.AddChain(c.Chain)
			}
			for _, r := range c.rules {
				n.conn.AddRule(&nftables.Rule{Table: c.Table, Chain: c.Chain, Exprs: r})
			}
		}
		err = n.conn.Flush()
	}
	if err != nil {
		n.close()
		return untouched, fmt.Errorf("cannot write the nftables table %s (it needs the kernel's nft_nat, nft_numgen and nft_reject): %w", tableName+n.suffix, err)
	}
	n.left = chains
	return effectOf(true, tampered), nil
}

func (n *nftTable) read() (table.Table, error) {
	t, err := n.find()
	if t == nil || t.Flags != 0 {
		return nil, err
	}
	rules, err := n.conn.GetRules(t, &nftables.Chain{Name: "output"})
	if err != nil {
		n.close()
		return nil, fmt.Errorf("cannot read the nftables table %s: %w", tableName+n.suffix, err)
	}
	have, match := table.Table{}, n.matchService()
	for _, r := range rules {
		if len(r.Exprs) < len(match) || !slices.EqualFunc(r.Exprs[:len(match)], match, sameStep) {
			continue
		}
		for _, e := range r.Exprs {
			if target, ok := e.(*expr.Immediate); ok {
				if a, ok := netip.AddrFromSlice(target.Data); ok {
					have[a] = table.Routed
				}
			}
		}
	}
	return have, nil
}

func (n *nftTable) remove() error {
	t, err := n.find()
	if t == nil {
		return err
	}
	n.conn.DelTable(n.conn.AddTable(n.table()))
	if err := n.conn.Flush(); err != nil {
		n.close()
		return fmt.Errorf("cannot remove the nftables table %s: %w", tableName+n.suffix, err)
	}
	return nil
}
