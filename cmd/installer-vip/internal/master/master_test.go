package master

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/installer/installer/cmd/installer-vip/internal/health"
	"github.com/installer/installer/internal/vip"
)

func clientOf(t *testing.T, serverName string, handler http.HandlerFunc) *Client {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	at := netip.MustParseAddrPort(server.Listener.Addr().String())
	return NewClient(vip.Config{Port: at.Port(), ServerName: serverName, CAFile: ca}, at.Addr())
}

func TestOnlyATrustedMasterThatSaysSoIsReady(t *testing.T) {
	for _, c := range []struct {
		name   string
		status int
		want   health.Result
	}{
		{"example.com", http.StatusOK, health.OK},
		{"example.com", http.StatusInternalServerError, health.Unready},
		{"example.com", http.StatusFound, health.Unready},
		{"other.test", http.StatusOK, health.Failed},
	} {
		client := clientOf(t, c.name, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(c.status) })
		if got, err := client.Probe(t.Context()); got != c.want || (err == nil) != (got == health.OK) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestFollowingGoesBackOnlyOnAConsistentRead(t *testing.T) {
	object := func(revision string) string {
		return fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"data":{"masters.json":%[1]q}}`, revision)
	}
	for _, c := range []struct {
		name, reads, events, want string
		fails                     bool
	}{
		{"newer events are taken", "9", "ADDED:9 MODIFIED:10", "9 10", false},
		{"a lagging cache is overruled", "9 9", "ADDED:7 MODIFIED:9", "9 9", false},
		{"a restore is confirmed", "9 3", "MODIFIED:3 MODIFIED:4", "9 3 4", false},
		{"an unconfirmed event is dropped", "9", "ADDED:7", "9", true},
		{"opaque revisions are confirmed", "a c", "MODIFIED:b", "a c", false},
		{"deletion and bookmarks change nothing", "9", "DELETED:10 BOOKMARK:11", "9", false},
		{"an error ends the watch", "9", "ERROR:0 MODIFIED:10", "9", true},
		{"a refusal is reported", "", "", "", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			var count atomic.Int32
			client := clientOf(t, "example.com", func(w http.ResponseWriter, r *http.Request) {
				reads := strings.Fields(c.reads)
				switch {
				case r.URL.RequestURI() == configMaps+"/installer-masters" && int(count.Load()) < len(reads):
					fmt.Fprint(w, object(reads[count.Add(1)-1]))
				case r.URL.Path == configMaps && r.FormValue("fieldSelector") == "metadata.name=installer-masters":
					for event := range strings.FieldsSeq(c.events) {
						kind, revision, _ := strings.Cut(event, ":")
						fmt.Fprintf(w, `{"type":%q,"object":%s}`, kind, object(revision))
					}
				default:
					w.WriteHeader(http.StatusForbidden)
				}
			})
			var got []string
			err := client.Follow(t.Context(), func(value []byte) { got = append(got, string(value)) })
			if strings.Join(got, " ") != c.want || (err != nil) != c.fails {
				t.Errorf("got %v, %v; want %s", got, err, c.want)
			}
		})
	}
}
