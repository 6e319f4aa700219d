package main

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"runtime"
	"runtime/debug"

	"github.com/installer/installer/cmd/installer-vip/internal/daemon"
	"github.com/installer/installer/cmd/installer-vip/internal/kernel"
	"github.com/installer/installer/pkg/vip"
)

func execute(ctx context.Context, command string, cfg vip.Config, stdout, stderr io.Writer) error {
	log := slog.New(slog.NewTextHandler(stderr, nil))
	router := kernel.New(cfg, log)
	defer router.Close()

	switch command {
	case "run":
		// Memory would otherwise grow with the node's cores, for work that is nearly all waiting.
		runtime.GOMAXPROCS(1)
		debug.SetGCPercent(50)
		return daemon.Run(ctx, cfg, router, log)
	case "sync":
		return daemon.Sync(ctx, cfg, router, log)
	case "clear":
		return router.Clear()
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
