package lab

import (
	"context"
	"errors"
	"fmt"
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

// Delay adds a round-trip time between the operator's side and all hosts, in place of any earlier one. Zero adds none.
// Hosts still reach each other at once.
func (l *Lab) Delay(ctx context.Context, roundTrip time.Duration) error {
	if roundTrip > 0 && (l.IPv6 || l.SecondNIC) {
		return errors.New("the delay covers only IPv4 on eth0: use a lab without --ipv6 and --second-nic")
	}
	// The line's two devices go with its process, and their routes with them.
	line := l.daemon(delayService)
	if err := line.Kill(ctx); err != nil {
		return err
	}
	if err := l.hub().ip(ctx, "link set br0 address "+gatewayMAC+" arp on\n"); err != nil || roundTrip == 0 {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := l.hub().within(func() error { return line.Start(self, "delay-line", roundTrip.String()) }); err != nil {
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
func ServeDelay(ctx context.Context, roundTrip time.Duration) error {
	return delay.Line(ctx, nearEnd, farEnd, roundTrip/2)
}
