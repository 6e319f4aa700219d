// Package renew is what a master's timer does: it renews the master's own certificates, and approves kubelets' requests for theirs.
package renew

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/installer/installer/internal/vip"
)

// Master is one run's view of its master.
type Master struct {
	vip.Renewal
	Now time.Time
}

// Load reads the settings.
func Load(path string) (Master, error) {
	m := Master{Now: time.Now()}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &m.Renewal)
	}
	switch {
	case m.Format > vip.Format:
		err = fmt.Errorf("it has format %d and this program reads up to %d", m.Format, vip.Format)
	case err == nil && (m.Lifetime < time.Minute || len(m.CAs) == 0):
		err = errors.New("it lacks the lifetime or the CAs")
	}
	if err != nil {
		return m, fmt.Errorf("%s: %w; run installer apply", path, err)
	}
	return m, nil
}

// member is a host as the cluster's record has it.
type member struct {
	Name, Role, State string
	NodeIP            []netip.Addr
}

// members lists the hosts that are in the cluster now.
func (m Master) members() ([]member, error) {
	var record struct{ Members []member }
	data, err := os.ReadFile(m.Record)
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w; run installer apply", m.Record, err)
	}
	return slices.DeleteFunc(record.Members, func(host member) bool { return host.State != "active" }), nil
}
