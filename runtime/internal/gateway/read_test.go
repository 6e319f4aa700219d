package gateway

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/installer/installer/runtime/internal/pki"
)

// behaviour is what an API server does after it has said that it is ready.
type behaviour int

const (
	answers behaviour = iota
	// slow stays ready, and answers once it has been asked about that twice.
	slow
	// lostEtcd leaves requests hanging, and is no longer ready.
	lostEtcd
	// flaps is no longer ready, and answers all the same after it could have been asked about that.
	flaps
	fails
)

type apiServer struct{ address string }

func (s apiServer) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, s.address)
}

// serve starts an API server whose only Node has the given name.
func serve(t *testing.T, authority *pki.Authority, name string, does behaviour) apiServer {
	t.Helper()
	certPEM, keyPEM, err := authority.Serving("kubernetes", nil)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	asked, askedTwice := 0, make(chan struct{})
	routes := http.NewServeMux()
	routes.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		asked++
		if asked == 2 {
			close(askedTwice)
		}
		if does == lostEtcd || does == flaps {
			http.Error(w, "[-]etcd failed", http.StatusInternalServerError)
		}
	})
	routes.HandleFunc("/api/v1/nodes", func(w http.ResponseWriter, r *http.Request) {
		switch does {
		case answers:
		case slow:
			<-askedTwice
		case flaps:
			time.Sleep(2 * recheck)
		case lostEtcd:
			<-r.Context().Done()
			return
		case fails:
			http.Error(w, "etcdserver: server stopped", http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind":"NodeList","apiVersion":"v1","items":[{"metadata":{"name":%q}}]}`, name)
	})
	server := httptest.NewUnstartedServer(routes)
	server.EnableHTTP2, server.TLS = true, &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	server.StartTLS()
	t.Cleanup(server.Close)
	return apiServer{server.Listener.Addr().String()}
}

func TestAReadGoesOnToAMasterThatAnswers(t *testing.T) {
	const none = -1
	for _, tc := range []struct {
		name    string
		masters []behaviour
		by      int
	}{
		{"the first answers", []behaviour{answers, answers}, 0},
		{"the first is slow but ready", []behaviour{slow, answers}, 0},
		{"the first has just lost its etcd", []behaviour{lostEtcd, answers, answers}, 1},
		{"two cannot answer", []behaviour{fails, lostEtcd, answers}, 2},
		{"the last is waited for", []behaviour{fails, flaps}, 1},
		{"none can answer", []behaviour{lostEtcd, fails}, none},
		{"none is ready", nil, none},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			authority, err := pki.New(pki.Policy{})
			if err != nil {
				t.Fatal(err)
			}
			g, err := New(authority)
			if err != nil {
				t.Fatal(err)
			}
			var masters []Master
			var ips []netip.Addr
			for i, does := range tc.masters {
				ip := netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + i)})
				masters, ips = append(masters, Master{ip, serve(t, authority, ip.String(), does)}), append(ips, ip)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var by string
			failed, err := g.Read(ctx, masters, func(ctx context.Context) error {
				nodes, err := g.API.Nodes().List(ctx)
				for _, node := range nodes {
					by = node.Name
				}
				return err
			})
			if tc.by == none {
				if used := slices.SortedFunc(slices.Values(g.Addresses()), netip.Addr.Compare); err == nil || !slices.Equal(used, ips) {
					t.Errorf("got %v and the masters %v, want an error and all of %v", err, used, ips)
				}
				return
			}
			if err != nil || by != ips[tc.by].String() || !slices.Equal(failed, masters[:tc.by]) || !slices.Equal(g.Addresses(), ips[tc.by:]) {
				t.Errorf("read by %q with error %v, failed %v, in use %v; want %s and those after it", by, err, failed, g.Addresses(), ips[tc.by])
			}
		})
	}
}
