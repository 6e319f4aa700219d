package daemon

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/installer/installer/internal/vip"
)

// RegistryOf gives the settings for the VIP's second port, where the masters serve images.
func RegistryOf(cfg vip.Config) vip.Config {
	cfg.Port, cfg.ServerName = vip.RegistryPort, cfg.Registry
	return cfg
}

// RunRegistry routes the registry's port by probes of its own, since a master's registry and its API
// server fail apart. It follows the list that Run keeps on disk, and writes no file.
func RunRegistry(ctx context.Context, cfg vip.Config, router Router, log *slog.Logger) {
	d := &daemon{
		cfg: RegistryOf(cfg), router: router, log: log,
		probers: map[netip.Addr]context.CancelFunc{}, probes: make(chan probe), problems: map[string]string{},
	}
	defer d.workers.Wait()
	d.readDisk(ctx)
	if _, have, err := router.Read(); err == nil {
		d.tracker.Inherit(have.Routed())
	}
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for due := true; ; {
		d.route(due)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			due = true
			d.readDisk(ctx)
		case p := <-d.probes:
			due = false
			d.observe(p)
		}
	}
}
