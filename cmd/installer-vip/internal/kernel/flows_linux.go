package kernel

import (
	"bufio"
	"encoding/hex"
	"errors"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/installer/installer/cmd/installer-vip/internal/table"
)

// flow is one connection to the VIP and the master that it was given.
type flow struct {
	client netip.AddrPort
	master netip.Addr
}

// cutFlows ends each connection to the VIP that does not lead to a master in
// keep. Forgetting a flow tells its client nothing until it next sends, and an
// idle watch does not, so this node's own sockets are aborted as well.
func (r *Router) cutFlows(keep table.Table) error {
	// Sockets first: each was established before the flows are listed, so its flow is among them.
	doomed, socketErr := establishedSockets(r.service)
	spare := func(f flow) {
		if keep[f.master] != 0 {
			delete(doomed, f.client)
		}
	}
	var stale []trackedFlow
	var listErr, trackErr error
	// A listing can skip entries while others come and go, so a socket must be missed twice.
	for pass := 0; pass == 0 || pass == 1 && len(doomed) > 0; pass++ {
		var tracked []trackedFlow
		tracked, trackErr = trackedFlows(r.service)
		stale = nil
		for _, f := range tracked {
			if keep[f.master] == 0 {
				stale = append(stale, f)
			} else if r.mode == modeNFTables {
				spare(f.flow)
			}
		}
		if r.mode == modeIPVS {
			listErr = errors.Join(listErr, ipvsFlows(r.service, spare))
		} else {
			listErr = errors.Join(listErr, trackErr)
		}
	}

	var errs []error
	if listErr == nil {
		for _, s := range doomed {
			errs = append(errs, s.abort())
		}
		if len(doomed) > 0 {
			r.log.Info("cut this node's connections that led to no usable master", "count", len(doomed))
		}
	} else {
		errs = append(errs, listErr)
	}
	for _, f := range stale {
		errs = append(errs, f.forget())
	}
	return errors.Join(append(errs, socketErr)...)
}

// ipvsFlows reads /proc, since IPVS does not list its connections through netlink.
func ipvsFlows(service netip.AddrPort, visit func(flow)) error {
	f, err := os.Open("/proc/net/ip_vs_conn")
	if err != nil {
		return err
	}
	defer f.Close()
	return scanIPVSFlows(f, service, visit)
}

// scanIPVSFlows reads lines that start: Pro FromIP FPrt ToIP TPrt DestIP DPrt.
func scanIPVSFlows(r io.Reader, service netip.AddrPort, visit func(flow)) error {
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		f := strings.Fields(lines.Text())
		if len(f) >= 7 && f[0] == "TCP" && procEndpoint(f[3], f[4]) == service {
			visit(flow{client: procEndpoint(f[1], f[2]), master: procEndpoint(f[5], f[6]).Addr()})
		}
	}
	return lines.Err()
}

// procEndpoint reads a hexadecimal port, and an address that is hexadecimal for IPv4 and ordinary for IPv6.
func procEndpoint(address, port string) netip.AddrPort {
	a, err := netip.ParseAddr(address)
	if err != nil {
		raw, _ := hex.DecodeString(address)
		a, _ = netip.AddrFromSlice(raw)
	}
	p, _ := strconv.ParseUint(port, 16, 16)
	return netip.AddrPortFrom(a, uint16(p))
}
