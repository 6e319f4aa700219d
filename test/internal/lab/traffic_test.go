package lab

import (
	"strings"
	"testing"
)

func TestOnlyLoginsAndSessionsAreCounted(t *testing.T) {
	const log = "Connection from 198.18.0.1 port 40100 on 198.18.1.1 port 22 rdomain \"\"\r\n" +
		"kex_exchange_identification: Connection closed by remote host\r\n" +
		"Accepted key ED25519 SHA256:x found at /root/.ssh/authorized_keys:1\r\n" +
		"Accepted publickey for root from 198.18.0.1 port 40102 ssh2: ED25519 SHA256:x\r\n" +
		"Starting session: command for root from 198.18.0.1 port 40102 id 0\r\n" +
		"Close session: user root from 198.18.0.1 port 40102 id 0\r\n" +
		"Starting session: subsystem 'sftp' for root from 198.18.0.1 port 40102 id 0\r\n"
	if connections, commands := countSSH(log); connections != 1 || commands != 2 {
		t.Errorf("got %d connections and %d commands", connections, commands)
	}
}

const devices = `Inter-|   Receive                                                |  Transmit
 face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop fifo colls carrier compressed
n11-eth0: 1 2 0 0 0 0 0 0 3 4 0 0 0 0 0 0
 n1-eth0:50000000000 6 0 0 0 0 0 0 70 8 0 0 0 0 0 0
`

func TestADevicesBytesAreFoundByItsWholeName(t *testing.T) {
	if received, sent, err := deviceBytes(devices, "n1-eth0"); received != 50000000000 || sent != 70 || err != nil {
		t.Errorf("got %d, %d, %v", received, sent, err)
	}
	if _, _, err := deviceBytes(devices, "1-eth0"); err == nil {
		t.Error("found a device that is not there")
	}
}

func TestTheOperatorsBytesAreThoseOfTheBridgeAndOfEveryLine(t *testing.T) {
	const bridge, line = "br0: 1 0 0 0 0 0 0 0 2 0\n", "delay-far: 20 0 0 0 0 0 0 0 10 0\n"
	earlier := OperatorTraffic{Received: 100, Sent: 200}
	for table, want := range map[string]OperatorTraffic{
		devices + bridge:        {Received: 101, Sent: 202},
		devices + bridge + line: {Received: 111, Sent: 222},
	} {
		if got, err := earlier.plusLine(table).plusBridge(table); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func FuzzDeviceBytes(f *testing.F) {
	f.Add(devices, "n1-eth0")
	f.Fuzz(func(t *testing.T, table, device string) {
		if _, _, err := deviceBytes(table, device); err == nil && !strings.Contains(table, device) {
			t.Errorf("found %q", device)
		}
	})
}

func TestAHostWithOnlySSHDNeverHasToLearnANeighbour(t *testing.T) {
	batch := Layout{Masters: 3, Nodes: 197, SSHDOnly: true}.hostNetwork(Host{node, 2})
	if got := strings.Count(batch, "nud permanent"); got != 200 || strings.Contains(batch, "add 198.18.1.2 lladdr") ||
		!strings.Contains(batch, "add 198.18.1.197 lladdr 02:18:00:00:01:c5 ") {
		t.Errorf("got %d entries:\n%s", got, batch)
	}
}
