package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/installer/installer/internal/vip"
)

// maxMasters bounds the probes and rules that a list can cause. It is far above what etcd can use.
const maxMasters = 32

// ParseMasters returns a list's addresses, sorted and unique. One bad entry
// spoils the list: acting on the rest would cut flows to the master it meant.
func ParseMasters(data []byte, virtual netip.Addr) ([]netip.Addr, error) {
	if err := checkFormat(data); err != nil {
		return nil, err
	}
	var list vip.Masters
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, err
	}
	slices.SortFunc(list.Addresses, netip.Addr.Compare)
	masters := slices.Compact(list.Addresses)
	if len(masters) == 0 || len(masters) > maxMasters {
		return nil, fmt.Errorf("it lists %d masters, not 1 to %d", len(masters), maxMasters)
	}
	for _, a := range masters {
		if !unicast(a) || a.Is4() != virtual.Is4() || a == virtual {
			return nil, fmt.Errorf("%q cannot be a master behind the VIP %s", a, virtual)
		}
	}
	return masters, nil
}

// LoadMasters reads the list on disk.
func LoadMasters(cfg vip.Config) ([]netip.Addr, error) {
	path := filepath.Join(cfg.StateDir, vip.MastersFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	masters, err := ParseMasters(data, cfg.VIP)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return masters, nil
}

// SaveMasters replaces the list on disk so that it survives a power cut. It
// leaves alone a file that already says the same, or is of a newer format.
func SaveMasters(cfg vip.Config, masters []netip.Addr) error {
	switch old, err := LoadMasters(cfg); {
	case errors.Is(err, ErrNewer):
		return err
	case slices.Equal(old, masters):
		return nil
	}
	data, err := json.Marshal(vip.Masters{Format: vip.Format, Addresses: masters})
	if err != nil {
		return err
	}
	return replace(filepath.Join(cfg.StateDir, vip.MastersFile), append(data, '\n'), 0o644, true, nil)
}

// LoadStatus reads what the running program last wrote.
func LoadStatus(cfg vip.Config) (vip.Status, error) {
	var status vip.Status
	path := filepath.Join(cfg.StateDir, vip.StatusFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return status, err
	}
	if err := checkFormat(data); err != nil {
		return status, fmt.Errorf("%s: %w", path, err)
	}
	err = json.Unmarshal(data, &status)
	return status, err
}

// SaveStatus replaces the status file. It does not wait for the disk, which
// could hold up routing for the sake of a file that a reboot makes stale.
func SaveStatus(cfg vip.Config, status vip.Status) error {
	data, err := json.Marshal(status)
	if err != nil {
		return err
	}
	return replace(filepath.Join(cfg.StateDir, vip.StatusFile), append(data, '\n'), 0o644, false, nil)
}
