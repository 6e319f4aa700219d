package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/health"
	"github.com/installer/installer/cmd/installer-vip/internal/master"
	"github.com/installer/installer/cmd/installer-vip/internal/store"
	"github.com/installer/installer/cmd/installer-vip/internal/table"
	"github.com/installer/installer/internal/vip"
)

// Sync programs the kernel from the list on disk and one round of probes. One
// probe is too little to condemn a master, so no listed master loses its flows.
func Sync(ctx context.Context, cfg vip.Config, router Router, log *slog.Logger) error {
	list, err := store.LoadMasters(cfg)
	if err != nil {
		return fmt.Errorf("no list of masters to route to: %w; installer apply writes it", err)
	}
	if _, err := master.LoadCA(cfg.CAFile); err != nil {
		return err
	}
	probes := make(chan probe, len(list))
	for _, a := range list {
		go func() {
			client := master.NewClient(cfg, a)
			result, reason := client.Probe(ctx)
			client.Disconnect()
			probes <- probe{a, result, reason}
		}()
	}
	var tracker health.Tracker
	tracker.SetMasters(list)
	for range list {
		p := <-probes
		tracker.Observe(p.master, p.result, time.Now())
		if p.reason != nil {
			log.Warn("master failed its probe", "master", p.master, "reason", p.reason)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	want := tracker.Table(time.Now())
	mode, _, err := router.Apply(want)
	if err == nil {
		log.Info("routing", "mode", mode, "to", want.Routed())
	}
	return err
}

// Inspect reports what the kernel really routes, for each master that is in
// its table or in the list on disk, with the states that Run last wrote.
func Inspect(cfg vip.Config, router Router) (vip.Status, error) {
	mode, have, err := router.Read()
	if err != nil {
		return vip.Status{}, err
	}
	// The kernel's table matters most when the files are missing or damaged.
	listed, listErr := store.LoadMasters(cfg)
	last, statusErr := store.LoadStatus(cfg)
	if err := errors.Join(listErr, statusErr); errors.Is(err, store.ErrNewer) {
		return vip.Status{}, err
	}
	all := slices.AppendSeq(listed, maps.Keys(have))
	slices.SortFunc(all, netip.Addr.Compare)

	status := vip.Status{Format: vip.Format, Version: vip.Version, Mode: mode, Backends: []vip.Backend{}}
	for _, a := range slices.Compact(all) {
		b := vip.Backend{Address: a, State: string(health.Unknown), Routed: have[a] == table.Routed}
		if i := slices.IndexFunc(last.Backends, func(b vip.Backend) bool { return b.Address == a }); i >= 0 {
			b.State = last.Backends[i].State
		}
		status.Backends = append(status.Backends, b)
	}
	return status, nil
}
