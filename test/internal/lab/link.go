package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/installer/installer/test/internal/delay"
	"github.com/installer/installer/test/internal/process"
)

const (
	delayService = "delay"
	// The operator's packets enter the delay line at nearEnd. farEnd is a port of the bridge.
	nearEnd, farEnd = "delay-near", "delay-far"
)

// link is the state of the operator's link to the hosts. It is kept in a file, so that a command can change one setting alone.
type link struct {
	RoundTrip time.Duration
	Rate      delay.Rate
	// Earlier is what crossed lines that have been replaced, whose counters went with their devices.
	Earlier OperatorTraffic
}

const linkFile = "link.json"

func (s Site) readLink() (saved link, _ error) {
	data, err := os.ReadFile(s.path(linkFile))
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	} else if err != nil {
		return saved, err
	}
	if err := json.Unmarshal(data, &saved); err != nil {
		return saved, fmt.Errorf("%s is damaged; run lab up to replace the lab: %w", s.path(linkFile), err)
	}
	return saved, nil
}

// Delay adds a round-trip time between the operator's side and all hosts, in place of any earlier one. Zero adds none.
// Hosts still reach each other at once.
func (l *Lab) Delay(ctx context.Context, roundTrip time.Duration) error {
	return l.changeLink(ctx, func(k *link) { k.RoundTrip = roundTrip })
}

// Rate limits the operator's link in each direction, for all hosts together. Between hosts there is still no limit.
func (l *Lab) Rate(ctx context.Context, rate delay.Rate) error {
	return l.changeLink(ctx, func(k *link) { k.Rate = rate })
}

func (k link) needsLine() bool { return k.RoundTrip > 0 || k.Rate > 0 }

func (l *Lab) changeLink(ctx context.Context, change func(*link)) error {
	k, err := l.readLink()
	if err != nil {
		return err
	}
	change(&k)
	if k.needsLine() && (l.IPv6 || l.SecondNIC) {
		return errors.New("the delay and the rate cover only IPv4 on eth0: use a lab without --ipv6 and --second-nic")
	}
	devices, err := l.hubDevices()
	if err != nil {
		return err
	}
	k.Earlier = k.Earlier.plusLine(devices)
	data, err := json.Marshal(k)
	if err != nil {
		return err
	}
	if err := os.WriteFile(l.path(linkFile), data, 0o644); err != nil {
		return err
	}
	return l.replaceLine(ctx, k)
}

func (l *Lab) replaceLine(ctx context.Context, k link) error {
	// The line's two devices go with its process, and their routes with them.
	line := l.daemon(delayService)
	if err := line.Kill(ctx); err != nil {
		return err
	}
	if err := l.hub().ip(ctx, "link set br0 address "+gatewayMAC+" arp on\n"); err != nil || !k.needsLine() {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := l.hub().within(func() error { return line.Start(self, "delay-line", k.RoundTrip.String(), k.Rate.String()) }); err != nil {
		return err
	}
	line.Favour()
	err = process.Await(ctx, 10*time.Second, func() error {
		return l.hub().within(func() error { _, err := net.InterfaceByName(farEnd); return err })
	})
	if err != nil {
		return fmt.Errorf("the delay line does not start: %w\n%s", err, line.Log())
	}
	// The near end takes over the bridge's MAC, so hosts notice nothing, and wins its route by being more specific.
	return l.hub().ip(ctx, fmt.Sprintf(`link set br0 address 02:18:00:00:00:02 arp off
link set %[1]s address %[3]s txqueuelen 10000 up
link set %[2]s master br0 txqueuelen 10000 up
route add 198.18.0.0/17 dev %[1]s src %[4]s
`, nearEnd, farEnd, gatewayMAC, gateway))
}

// ServeDelay is the body of the delay line.
func ServeDelay(ctx context.Context, roundTrip time.Duration, rate delay.Rate) error {
	return delay.Line(ctx, nearEnd, farEnd, roundTrip/2, rate)
}
