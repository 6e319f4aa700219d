package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"

	"github.com/installer/installer/cmd/installer-vip/internal/floating"
	"github.com/installer/installer/cmd/installer-vip/internal/kernel"
	"github.com/installer/installer/cmd/installer-vip/internal/ownapi"
	"github.com/installer/installer/internal/vip"
)

// float is a master's static pod for the floating address.
func float(ctx context.Context, path string, stderr io.Writer) error {
	config, err := loadFloating(path)
	if err != nil {
		return fmt.Errorf("%s: %w; run installer apply", path, err)
	}
	runtime.GOMAXPROCS(1)
	client := ownapi.New(config.API, config.CA, "installer-floating:"+config.Node, vip.FloatingGroup)
	defer client.Close()
	keeper := floating.Keeper{
		Node: config.Node, Address: config.Address, API: floating.Lease{Client: client},
		Link: kernel.Floating{Address: config.Address, Lifetime: floating.Hold}, Log: slog.New(slog.NewTextHandler(stderr, nil)),
	}
	keeper.Run(ctx)
	return nil
}

func loadFloating(path string) (config vip.Floating, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &config)
	}
	switch {
	case config.Format > vip.Format:
		err = fmt.Errorf("it has format %d and this program reads up to %d", config.Format, vip.Format)
	case err == nil && (!config.Address.IsValid() || !config.API.IsValid() || config.Node == "" || config.CA == ""):
		err = errors.New("it lacks the address, the node, the API or the CA")
	}
	return config, err
}
