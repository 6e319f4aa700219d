package artifacts

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// tokenSite hands tokens to these passwords, and answers 403 to others, as ghcr.io does. It gives those that it was shown.
func tokenSite(t *testing.T, good ...string) (s *site, shown func() []string) {
	s = registrySite(t)
	s.push(t, "docker.io/library/app:1", newImage(AMD64))
	var passwords []string
	s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token":
			s.mu.Lock()
			passwords = append(passwords, password)
			s.mu.Unlock()
			if !slices.Contains(good, password) {
				w.WriteHeader(http.StatusForbidden)
			}
			_, _ = io.WriteString(w, `{"token":"granted"}`)
		case r.Header.Get("Authorization") == "Bearer granted":
			serve(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+s.opts.Mirrors["realm"]+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	s.opts.Mirrors["realm"] = s.URL
	return s, func() []string { s.mu.Lock(); defer s.mu.Unlock(); return passwords }
}

func TestARefusedLoginGivesWayToTheNextAndThenToNone(t *testing.T) {
	for _, c := range []struct {
		good      string
		plainHTTP bool
		shown     []string
	}{
		{"dockers", true, []string{"dockers"}},
		{"files", true, []string{"dockers", "files"}},
		{"", true, []string{"dockers", "files", ""}},
		{"nothing", true, []string{"dockers", "files", ""}},
		{"files", false, []string{"dockers", ""}},
	} {
		s, shown := tokenSite(t, c.good)
		config := fmt.Appendf(nil, `{"auths":{%q:{"username":"ops","password":"dockers"}}}`, s.Listener.Addr())
		check(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), config, 0o600))
		s.opts.Access = func(host string) (Access, error) {
			if host != s.Listener.Addr().String() {
				t.Errorf("the login for %s would go to its mirror", host)
			}
			return Access{Username: "robot", Password: "files", PlainHTTP: c.plainHTTP}, nil
		}
		_, err := s.run().Image(t.Context(), "app:1", AMD64)
		if slices.Contains(c.shown, c.good) {
			check(t, err)
		} else {
			wantError(t, err, "from Docker's config", "may have expired", "turns some addresses away")
		}
		if !slices.Equal(shown(), c.shown) {
			t.Errorf("%+v: the token service saw %q", c, shown())
		}
	}
}

func TestTheFilesCAAndLoginOpenAPrivateRegistry(t *testing.T) {
	s, _ := tokenSite(t, "files")
	secure := httptest.NewTLSServer(s.Config.Handler)
	defer secure.Close()
	s.opts.Mirrors["realm"] = secure.URL
	s.opts.Access = func(string) (Access, error) {
		return Access{Username: "robot", Password: "files", CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})}, nil
	}
	_, err := NewStore(s.opts).Image(t.Context(), secure.Listener.Addr().String()+"/docker.io/library/app:1", AMD64)
	check(t, err)
}

func TestABlockedAddressIsNotToldToLogIn(t *testing.T) {
	store := NewStore(Options{})
	if text := store.fileSource(must(store.originOf("registry.k8s.io")), "/").explain(statusError(http.StatusForbidden)).Error(); strings.Contains(text, "docker login") || !strings.Contains(text, "name a mirror of registry.k8s.io") {
		t.Error(text)
	}
}

func TestADownloadWaitsAsLongAsTheServerAsks(t *testing.T) {
	for _, c := range []struct {
		path, wait string
		status     int
		busy       time.Duration
		requests   int
		want       string
	}{
		{"/v2/", "100", http.StatusServiceUnavailable, 100 * time.Second, 2, ""},
		{"/manifests/1", "60", http.StatusTooManyRequests, 5 * time.Minute, 6, ""},
		{"/manifests/1", "60", http.StatusForbidden, time.Minute, 2, ""},
		{"/manifests/1", "60", http.StatusForbidden, time.Hour, busyAttempts, "limits requests"},
		{"/manifests/1", "21600", http.StatusTooManyRequests, time.Hour, 1, "asks to wait 6h0m0s"},
	} {
		s := registrySite(t)
		s.push(t, "docker.io/library/app:1", newImage(AMD64))
		s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
			if strings.HasSuffix(r.URL.Path, c.path) && s.clock.passed() < c.busy {
				w.Header().Set("Retry-After", c.wait)
				serve = answer(c.status)
			}
			serve(w, r)
		})
		if _, err := s.run().Image(t.Context(), "app:1", AMD64); c.want == "" {
			check(t, err)
		} else {
			wantError(t, err, c.want)
		}
		// The library may ask /v2/ twice at once, for https and for http.
		if got := s.count(c.path + "$"); got < c.requests || got > c.requests && c.path != "/v2/" {
			t.Errorf("%+v: got %q", c, s.requests)
		}
	}
}

func FuzzRetryAfter(f *testing.F) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	known := map[string]time.Duration{
		"7": 7 * time.Second, "-7": 0, "soon": 0, "99999999999999999999": 0, "Fri, 02 Jan 2026 03:04:35 GMT": 30 * time.Second, "Fri, 02 Jan 2026 03:00:00 GMT": 0,
	}
	for text := range known {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := retryAfter(http.Header{"Retry-After": {text}, "Date": {now.Format(http.TimeFormat)}}, now.Add(time.Hour))
		if want, is := known[text]; got < 0 || is && got != want {
			t.Errorf("%q gives %s", text, got)
		}
	})
}
