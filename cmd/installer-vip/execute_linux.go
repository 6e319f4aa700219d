package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/installer/installer/cmd/installer-vip/internal/daemon"
	"github.com/installer/installer/cmd/installer-vip/internal/kernel"
	"github.com/installer/installer/internal/vip"
)

func execute(ctx context.Context, command string, cfg vip.Config, stdout, stderr io.Writer) error {
	log := slog.New(slog.NewTextHandler(stderr, nil))
	router := kernel.New(cfg, log)
	defer router.Close()
	registryLog := log.With("service", "registry")
	registry := kernel.NewBeside(daemon.RegistryOf(cfg), "registry", registryLog)
	defer registry.Close()

	switch command {
	case "run":
		// Memory would otherwise grow with the node's cores, for work that is nearly all waiting.
		runtime.GOMAXPROCS(1)
		debug.SetGCPercent(50)
		var beside sync.WaitGroup
		defer beside.Wait()
		if cfg.Registry != "" {
			beside.Go(func() { daemon.RunRegistry(ctx, cfg, registry, registryLog) })
		} else if err := registry.Withdraw(); err != nil {
			registryLog.Warn("cannot remove the rules of a registry that was turned off", "error", err)
		}
		return daemon.Run(ctx, cfg, router, log)
	case "sync":
		return daemon.Sync(ctx, cfg, router, log)
	case "clear":
		return errors.Join(registry.Withdraw(), router.Clear())
	default:
		status, err := daemon.Inspect(cfg, router)
		if err != nil {
			return err
		}
		out := json.NewEncoder(stdout)
		out.SetIndent("", "  ")
		return out.Encode(status)
	}
}
