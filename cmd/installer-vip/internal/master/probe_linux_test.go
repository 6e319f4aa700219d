package master

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/health"
	"github.com/installer/installer/internal/vip"
)

// The prober is a child, which is stopped in mid-handshake for longer than a probe's time.
func TestAProberThatStandsStillFailsNoHealthyMaster(t *testing.T) {
	if address, ca, isChild := strings.Cut(os.Getenv("PROBE"), " "); isChild {
		at := netip.MustParseAddrPort(address)
		if got, err := NewClient(vip.Config{Port: at.Port(), ServerName: "example.com", CAFile: ca}, at.Addr()).Probe(t.Context()); got != health.OK {
			t.Fatal(err)
		}
		return
	}
	t.Parallel()
	prober := make(chan *os.Process, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		p, first := <-prober
		if !first {
			return nil, nil
		}
		time.AfterFunc(health.Timeout+grace, func() { _ = p.Signal(syscall.SIGCONT) })
		return nil, p.Signal(syscall.SIGSTOP)
	}}
	server.StartTLS()
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	var said strings.Builder
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout = append(os.Environ(), "PROBE="+server.Listener.Addr().String()+" "+ca), &said
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	prober <- cmd.Process
	close(prober)
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v: %s", err, &said)
	}
}

func TestASilentMasterCostsOneWait(t *testing.T) {
	t.Parallel()
	asked := make(chan bool, 8)
	client := clientOf(t, "example.com", func(_ http.ResponseWriter, r *http.Request) {
		if asked <- true; len(asked) > 1 {
			<-r.Context().Done()
		}
	})
	if got, err := client.Probe(t.Context()); got != health.OK {
		t.Fatal(err)
	}
	if got, err := client.Probe(t.Context()); got != health.Failed || !errors.Is(err, errSilent) || len(asked) != 2 {
		t.Errorf("got %v, %v after %d requests", got, err, len(asked))
	}
}

func TestAnIdleConnectionThatTheMasterClosedIsNoFailure(t *testing.T) {
	local := make(chan net.Conn, 2)
	client := clientOf(t, "example.com", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = conn.Write([]byte("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"))
		local <- conn
	})
	for range 2 {
		if got, err := client.Probe(t.Context()); got != health.OK {
			t.Fatal(err)
		}
		(<-local).Close()
	}
}
