package snapshot

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/installer/installer/internal/printable"
)

// Boot is what a host tells of its present boot.
type Boot struct {
	ID string
	// Stopping says that it is about to end, and Settled that systemd has started all that it will.
	Stopping, Settled bool
	// Inactive holds containerd and kubelet unless they run.
	Inactive []string
	// Client is the address from which the host sees this run's login come, if it tells.
	Client netip.Addr
	// Need is the distribution's verdict, if it was asked, and Why its reason.
	Need RebootNeed
	Why  string
}

// RebootNeed says whether a host has updates that only a reboot brings into use.
type RebootNeed string

// The verdicts. Any other means that the host cannot tell.
const (
	RebootNeeded   RebootNeed = "yes"
	RebootNeedless RebootNeed = "no"
)

// ParseBoot reads what "reboot.sh look" printed.
func ParseBoot(out []byte) (b Boot, _ error) {
	text, complete := strings.CutSuffix(printable.Clean(string(out)), "\nend\n")
	for line := range strings.SplitSeq(text, "\n") {
		key, value, _ := strings.Cut(line, " ")
		switch first, rest, _ := strings.Cut(value, " "); key {
		case "boot":
			b.ID = first
		case "state":
			b.Stopping, b.Settled = first == "stopping", first == "running" || first == "degraded"
		case "unit":
			if rest != "active" {
				b.Inactive = append(b.Inactive, first)
			}
		case "client":
			client, _ := netip.ParseAddr(first) // One that does not parse is no host's.
			b.Client = client.Unmap().WithZone("")
		case "needed":
			b.Need, b.Why = RebootNeed(first), rest
		}
	}
	if !complete || b.ID == "" {
		return Boot{}, errors.New("its answer about its boot was cut short")
	}
	return b, nil
}
