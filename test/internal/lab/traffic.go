package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/test/internal/process"
)

// Traffic is what a host has seen since it booted.
type Traffic struct {
	Host string `json:"host"`
	// Received and Sent are the bytes of all frames on eth0.
	Received int64 `json:"received"`
	Sent     int64 `json:"sent"`
	// Connections are logins, and Commands are sessions of any kind, both by the word of the host's sshd.
	Connections int `json:"connections"`
	Commands    int `json:"commands"`
}

// Traffic counts for every host. All must be on.
func (l *Lab) Traffic(ctx context.Context) ([]Traffic, error) {
	if !l.Metered {
		return nil, errors.New("this lab's sshd logs no commands: use lab up --metered")
	}
	devices, err := l.hubDevices()
	if err != nil {
		return nil, err
	}
	hosts := l.hosts()
	all := make([]Traffic, len(hosts))
	var group errgroup.Group
	group.SetLimit(8)
	for i, h := range hosts {
		group.Go(func() (err error) {
			t := &all[i]
			t.Host = h.String()
			// What the bridge's port receives, the host has sent.
			if t.Sent, t.Received, err = deviceBytes(devices, l.nics(h)[0].port); err != nil {
				return fmt.Errorf("%s may be off: %w", h, err)
			}
			log, err := l.sshdLog(ctx, h)
			t.Connections, t.Commands = countSSH(log)
			return err
		})
	}
	return all, group.Wait()
}

// OperatorTraffic is the bytes of all frames between the operator's side and the hosts' eth0, since the lab came up.
// It leaves out what the operator gets from the mirror, which goes by loopback, and what a full queue has dropped on the way to a host.
type OperatorTraffic struct {
	Received int64 `json:"received"`
	Sent     int64 `json:"sent"`
}

// OperatorTraffic counts for all hosts together.
func (l *Lab) OperatorTraffic() (OperatorTraffic, error) {
	k, linkErr := l.readLink()
	devices, err := l.hubDevices()
	if err = errors.Join(linkErr, err); err != nil {
		return OperatorTraffic{}, err
	}
	return k.Earlier.plusLine(devices).plusBridge(devices)
}

// plusLine adds what has crossed the delay line, if there is one. What the bridge's port receives, the operator has sent.
func (t OperatorTraffic) plusLine(devices string) OperatorTraffic {
	sent, received, err := deviceBytes(devices, farEnd)
	if err != nil {
		return t
	}
	return OperatorTraffic{Received: t.Received + received, Sent: t.Sent + sent}
}

// plusBridge adds what went by no line. A bridge's own counters leave out the frames that it passes from port to port.
func (t OperatorTraffic) plusBridge(devices string) (OperatorTraffic, error) {
	received, sent, err := deviceBytes(devices, "br0")
	return OperatorTraffic{Received: t.Received + received, Sent: t.Sent + sent}, err
}

// hubDevices gives the hub's /proc/net/dev.
func (s Site) hubDevices() (string, error) {
	var devices []byte
	err := s.hub().within(func() (err error) {
		devices, err = os.ReadFile("/proc/thread-self/net/dev")
		return err
	})
	return string(devices), err
}

func (l *Lab) sshdLog(ctx context.Context, h Host) (string, error) {
	c := container{site: l.Site, host: h}
	if l.SSHDOnly {
		log, err := os.ReadFile(c.path("console.log"))
		return string(log), err
	}
	return process.Output(c.runc(ctx, "exec", c.id(), "sh", "-c", "journalctl --sync && journalctl -o cat -t sshd -t sshd-session"))
}

var (
	loginLine   = regexp.MustCompile(`(?m)^Accepted \S+ for `)
	sessionLine = regexp.MustCompile(`(?m)^Starting session: `)
)

func countSSH(log string) (connections, commands int) {
	return len(loginLine.FindAllStringIndex(log, -1)), len(sessionLine.FindAllStringIndex(log, -1))
}

// deviceBytes reads a device's line of /proc/net/dev.
func deviceBytes(table, device string) (received, sent int64, err error) {
	for line := range strings.Lines(table) {
		name, counts, _ := strings.Cut(line, ":")
		if fields := strings.Fields(counts); strings.TrimSpace(name) == device && len(fields) > 8 {
			received, receivedErr := strconv.ParseInt(fields[0], 10, 64)
			sent, sentErr := strconv.ParseInt(fields[8], 10, 64)
			return received, sent, errors.Join(receivedErr, sentErr)
		}
	}
	return 0, 0, fmt.Errorf("there is no device %s", device)
}
