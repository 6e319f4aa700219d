package kernel

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/table"
	"github.com/installer/installer/internal/vip"
)

const (
	modeAuto     = "auto"
	modeIPVS     = "ipvs"
	modeNFTables = "nftables"
	modeNone     = "none"
)

// Router owns the kernel's state for one VIP. It is for one goroutine.
type Router struct {
	cfg     vip.Config
	log     *slog.Logger
	service netip.AddrPort
	ipvs    ipvsService
	nft     nftTable

	mode       string      // as configured, until auto has chosen
	settled    bool        // the mode has worked, and the other's leftovers are gone
	retryGuard time.Time   // until then, IPVS runs without the nftables table
	swept      table.Table // the table that flows were last cut for
	hadRoute   bool        // the VIP's route has been in place
}

// effect is what bringing a part of the kernel up to date took.
type effect int

const (
	untouched effect = iota
	written
	// repaired means that the part no longer held what this process had left there, whatever is wanted now.
	repaired
)

func effectOf(wrote, tampered bool) effect {
	switch {
	case tampered:
		return repaired
	case wrote:
		return written
	}
	return untouched
}

// New returns a Router. It touches nothing until it is used.
func New(cfg vip.Config, log *slog.Logger) *Router {
	service := netip.AddrPortFrom(cfg.VIP, cfg.Port)
	return &Router{
		cfg: cfg, log: log, service: service, mode: cfg.Mode,
		ipvs: ipvsService{address: service}, nft: nftTable{service: service},
	}
}

// NewBeside returns a Router for a further port of the same VIP, with an nftables table of its own.
func NewBeside(cfg vip.Config, name string, log *slog.Logger) *Router {
	r := New(cfg, log)
	r.nft.suffix = "-" + name
	return r
}

// Withdraw removes the port's rules, and leaves the VIP's route to the other ports.
func (r *Router) Withdraw() error { return explain(errors.Join(r.ipvs.remove(), r.nft.remove())) }

// Close releases the netlink sockets and leaves the rules in place.
func (r *Router) Close() {
	r.ipvs.close()
	r.nft.close()
}

// Apply makes the kernel hold want, and cuts the flows to masters outside it.
// It returns the mode in use, and whether something else had changed the kernel since the last Apply that worked.
func (r *Router) Apply(want table.Table) (mode string, mended bool, err error) {
	took, err := r.program(want)
	if err != nil {
		r.swept = nil
		return modeNone, false, explain(err)
	}
	rerouted, err := ensureRoute(r.cfg.VIP, r.cfg.NodeIP)
	mended = took == repaired || err == nil && rerouted && r.hadRoute
	r.hadRoute = r.hadRoute || err == nil
	if took != untouched || !maps.Equal(r.swept, want) {
		// Routing is right by now, so a failure here is no reason to report it broken.
		if err := r.cutFlows(want); err != nil {
			r.log.Warn("cannot cut old flows; they will end at their next packet or time-out", "error", err)
		}
		r.swept = maps.Clone(want)
	}
	return r.mode, mended, explain(err)
}

func (r *Router) program(want table.Table) (effect, error) {
	if r.mode != modeNFTables {
		took, err := r.ipvs.ensure(want)
		switch {
		case err == nil:
			r.mode = modeIPVS
			return max(r.guardIPVS(), took), nil
		case r.mode == modeIPVS || !errors.Is(err, errNoIPVS):
			return took, err
		}
		r.log.Info("using nftables", "reason", errNoIPVS)
		r.mode = modeNFTables
	}
	took, err := r.nft.ensure(want.Routed())
	if err == nil && !r.settled {
		err = r.ipvs.remove()
		r.settled = err == nil
	}
	return took, err
}

// guardIPVS reduces the nftables table to its resets, which also removes what
// nftables mode left. IPVS works without them, so failure is only a warning.
func (r *Router) guardIPVS() effect {
	if !r.settled {
		r.settled = true
		if value, err := os.ReadFile("/proc/sys/net/ipv4/vs/expire_nodest_conn"); err == nil && string(value) == "0\n" {
			r.log.Warn("flows to a removed master may hang: set net.ipv4.vs.expire_nodest_conn=1")
		}
	}
	// Each try in a kernel without nftables makes it run modprobe, so tries are rare.
	if time.Now().Before(r.retryGuard) {
		return untouched
	}
	took, err := r.nft.ensure(nil)
	if err != nil {
		r.log.Warn("cannot add the nftables rules that reset stray packets", "error", err)
		r.retryGuard = time.Now().Add(10 * time.Minute)
	}
	return took
}

// Read returns the mode that the kernel is in and the masters in its table.
// nftables comes first because its hook does.
func (r *Router) Read() (mode string, have table.Table, err error) {
	if have, err = r.nft.read(); err != nil || len(have) > 0 {
		return modeNFTables, have, explain(err)
	}
	if have, err = r.ipvs.read(); err != nil || have != nil {
		return modeIPVS, have, explain(err)
	}
	return modeNone, nil, nil
}

// Clear removes what either mode made, and nothing else.
func (r *Router) Clear() error {
	return explain(errors.Join(r.ipvs.remove(), r.nft.remove(), removeRoute(r.cfg.VIP)))
}

func explain(err error) error {
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w: run as root, or with CAP_NET_ADMIN", err)
	}
	return err
}
