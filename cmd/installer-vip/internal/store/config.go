// Package store reads, checks and writes installer-vip's files.
package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/installer/installer/internal/vip"
)

// ErrNewer marks data written for a later installer-vip.
var ErrNewer = errors.New("use a newer installer-vip")

// LoadConfig reads and checks the file given as --config.
func LoadConfig(path string) (vip.Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return vip.Config{}, err
	}
	cfg, err := parseConfig(data)
	if err != nil {
		return vip.Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

func parseConfig(data []byte) (vip.Config, error) {
	var cfg vip.Config
	if err := checkFormat(data); err != nil {
		return cfg, err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&cfg); err != nil {
		return cfg, err
	}
	var problems []error
	need := func(ok bool, problem string) {
		if !ok {
			problems = append(problems, errors.New(problem))
		}
	}
	need(unicast(cfg.VIP), "vip must be a unicast address")
	need(unicast(cfg.NodeIP) && cfg.NodeIP.Is4() == cfg.VIP.Is4() && cfg.NodeIP != cfg.VIP,
		"nodeIP must be this node's own address, of the same family as vip")
	need(cfg.Port != 0, "port must be set")
	need(cfg.Mode == "auto" || cfg.Mode == "ipvs" || cfg.Mode == "nftables", "mode must be auto, ipvs or nftables")
	need(cfg.ServerName != "", "serverName must be set")
	need(cfg.CAFile != "", "caFile must be set")
	need(cfg.StateDir != "", "stateDir must be set")
	return cfg, errors.Join(problems...)
}

// checkFormat looks at the version alone, since a newer format may differ in anything else.
func checkFormat(data []byte) error {
	var head struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return fmt.Errorf("not the JSON expected: %w", err)
	}
	switch {
	case head.Format > vip.Format:
		return fmt.Errorf("format %d is newer than this program's %d: %w", head.Format, vip.Format, ErrNewer)
	case head.Format < 1:
		return fmt.Errorf(`"format" must be %d`, vip.Format)
	}
	return nil
}

func unicast(a netip.Addr) bool {
	return a.IsGlobalUnicast() && !a.Is4In6() && a.Zone() == "" || a.Is4() && a.IsLinkLocalUnicast()
}
