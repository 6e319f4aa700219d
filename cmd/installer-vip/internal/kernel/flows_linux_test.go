package kernel

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

const ipvsConnections = `Pro FromIP   FPrt ToIP     TPrt DestIP   DPrt State       Expires PEName PEData
TCP C6120002 8000 C6120909 192B C612000B 192B ESTABLISHED     899
TCP C6120002 8001 C6120909 01BB C612000B 192B ESTABLISHED     899
UDP C6120002 8002 C6120909 192B C612000B 192B UDP             299
TCP fd00:0000:0000:0000:0000:0000:0000:0002 8003 fd00:0009:0000:0000:0000:0000:0000:0009 192B fd00:0000:0000:0000:0000:0000:0000:0011 192B ESTABLISHED     899
`

func TestOnlyTheVIPsIPVSConnectionsAreListed(t *testing.T) {
	for service, want := range map[string]string{
		"198.18.9.9:6443":  "198.18.0.2:32768>198.18.0.11",
		"[fd00:9::9]:6443": "[fd00::2]:32771>fd00::11",
	} {
		got := ""
		err := scanIPVSFlows(strings.NewReader(ipvsConnections), netip.MustParseAddrPort(service), func(f flow) {
			got += fmt.Sprintf("%s>%s", f.client, f.master)
		})
		if got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", service, got, err, want)
		}
	}
}

func FuzzATupleIsReadWithoutOverrunning(f *testing.F) {
	f.Add([]byte{12, 0, 2, 128, 5, 0, 1, 0, 6, 0, 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		if source, _ := tcpTuple(data); source.IsValid() && len(data) < 24 {
			t.Errorf("found %s in %d bytes", source, len(data))
		}
	})
}
