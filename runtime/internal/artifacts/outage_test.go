package artifacts

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// fakeClock moves only while someone sleeps.
type fakeClock struct{ slept atomic.Int64 }

func (c *fakeClock) passed() time.Duration { return time.Duration(c.slept.Load()) }
func (c *fakeClock) now() time.Time        { return time.Unix(1800000000, 0).Add(c.passed()) }

func (c *fakeClock) sleep(ctx context.Context, length time.Duration) error {
	c.slept.Add(int64(length))
	return ctx.Err()
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func answer(status int) handler {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func TestADownloadOutlastsAMinutesOutage(t *testing.T) {
	for name, outage := range map[string]handler{"no answer": hangUp, "502": answer(502), "503": answer(503), "429": answer(429)} {
		t.Run(name, func(t *testing.T) {
			s := fileSite(t)
			var warnings []string
			s.opts.Warn = func(text string) { warnings = append(warnings, text) }
			var broken atomic.Bool
			s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
				switch {
				case strings.HasSuffix(r.URL.Path, "kubelet") && !broken.Swap(true):
					sendPart(w, programOf("kubelet"), 40000)
				case broken.Load() && s.clock.passed() < 75*time.Second:
					outage(w, r)
				default:
					serve(w, r)
				}
			})
			wantPackage(t, must(s.kubelet(t.Context())), Kubelet)
			if s.count("kubelet$") != 1 || s.clock.passed() > 75*time.Second+longestBackoff {
				t.Errorf("it ended after %s and %q", s.clock.passed(), s.requests)
			}
			if len(warnings) != 1 {
				t.Errorf("want one warning, got %q", warnings)
			}
		})
	}
}

func TestAnImageOutlastsAnOutageFromTheStart(t *testing.T) {
	s := registrySite(t)
	s.push(t, "docker.io/library/app:1", newImage(AMD64))
	s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
		if s.clock.passed() < time.Minute {
			serve = hangUp
		}
		serve(w, r)
	})
	_, err := s.run().Image(t.Context(), "app:1", AMD64)
	check(t, err)
}

func TestAServerThatStaysAwayIsWaitedForOnce(t *testing.T) {
	s := newSite(t, answer(502))
	store := s.run()
	for i := range 5 {
		_, err := store.Fetch(t.Context(), fmt.Sprint("https://github.com/", i))
		wantError(t, err, "502")
	}
	if passed := s.clock.passed(); passed < patience || passed > patience+15*time.Second {
		t.Errorf("five downloads took %s", passed)
	}
	before := s.clock.slept.Add(int64(time.Hour))
	_, err := store.Fetch(t.Context(), "https://github.com/later")
	wantError(t, err, "502")
	if waited := s.clock.passed() - time.Duration(before); waited < patience {
		t.Errorf("a later outage got only %s", waited)
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestOnlyWhatMayPassIsWaitedFor(t *testing.T) {
	noSuchHost := roundTripFunc(func(*http.Request) (*http.Response, error) {
		return nil, &net.DNSError{Err: "no such host", IsNotFound: true}
	})
	for name, c := range map[string]struct {
		prepare func(*site, *Store) context.Context
		waits   bool
	}{
		"a name that never resolved": {prepare: func(_ *site, store *Store) context.Context {
			store.transport = noSuchHost
			return t.Context()
		}},
		"a name that did before": {waits: true, prepare: func(_ *site, store *Store) context.Context {
			must(store.Fetch(t.Context(), "https://dl.k8s.io"+kubeletPath))
			store.transport = noSuchHost
			return t.Context()
		}},
		"https to a plain server": {prepare: func(s *site, _ *Store) context.Context {
			s.opts.Mirrors["dl.k8s.io"] = strings.Replace(s.URL, "http", "https", 1)
			return t.Context()
		}},
		"a caller that can do without": {prepare: func(s *site, _ *Store) context.Context {
			s.set(func(w http.ResponseWriter, r *http.Request, _ handler) { hangUp(w, r) })
			return Impatient(t.Context())
		}},
	} {
		s := fileSite(t)
		store := s.run()
		_, err := store.Fetch(c.prepare(s, store), "https://dl.k8s.io"+kubeletPath)
		if passed := s.clock.passed(); err == nil || c.waits && passed < patience || !c.waits && passed > 2*time.Second {
			t.Errorf("%s: got %v after %s", name, err, passed)
		}
	}
}

func dockerLogin(t *testing.T, s *site) {
	config := fmt.Appendf(nil, `{"auths":{%q:{"username":"ops","password":"s3cret"}}}`, s.Listener.Addr())
	check(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), config, 0o600))
}

func TestA403WithNoCallForALoginNamesAMirror(t *testing.T) {
	for name, fetch := range map[string]func(*Store) error{
		"a program": func(s *Store) error {
			_, err := s.Package(t.Context(), must(ReleaseOf(34, 3)), Runc, AMD64)
			return err
		},
		"a manifest": func(s *Store) error { _, err := s.Fetch(t.Context(), "https://github.com/a.yaml"); return err },
		"an image":   func(s *Store) error { _, err := s.Image(t.Context(), "app:1", AMD64); return err },
		"a chart":    func(s *Store) error { _, err := s.Chart(t.Context(), "docker.io/charts/web:1"); return err },
	} {
		s := newSite(t, answer(http.StatusForbidden))
		dockerLogin(t, s)
		err := fetch(s.run())
		wantError(t, err, "403", "mirror of", "artifacts.mirrors")
		if text := err.Error(); strings.Contains(text, "docker login") || strings.Contains(text, "expired") || s.clock.passed() > 0 {
			t.Errorf("%s, after %s: %s", name, s.clock.passed(), text)
		}
	}
}

func TestA403ForLayersAloneNamesAMirror(t *testing.T) {
	s, _ := tokenSite(t, "")
	tokens := s.meddle
	s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
		if strings.Contains(r.URL.Path, "/blobs/") {
			serve = answer(http.StatusForbidden)
		}
		tokens(w, r, serve)
	})
	_, err := s.run().Image(t.Context(), "app:1", AMD64)
	wantError(t, err, "mirror of docker.io")
	if strings.Contains(err.Error(), "docker login") {
		t.Error(err)
	}
}

func TestAPublicImageComesWhateverAStaleLoginGets(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden} {
		for _, inMirror := range []bool{false, true} {
			s, _ := tokenSite(t, "")
			if inMirror {
				s.opts.Mirrors["docker.io"] = strings.Replace(s.opts.Mirrors["docker.io"], "//", "//ops:s3cret@", 1)
			} else {
				dockerLogin(t, s)
			}
			tokens := s.meddle
			s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
				if _, _, stale := r.BasicAuth(); stale {
					w.WriteHeader(status)
					return
				}
				tokens(w, r, serve)
			})
			if _, err := s.run().Image(t.Context(), "app:1", AMD64); err != nil {
				t.Errorf("%d, in the mirror's URL %t: %v", status, inMirror, err)
			}
		}
	}
}

func TestAProxysFaultIsNotBlamedOnTheServer(t *testing.T) {
	for status, want := range map[int]string{407: "the proxy wants another login", 403: "have the proxy allow 127.0.0.1:1", 0: "check the proxy"} {
		proxy := httptest.NewServer(http.HandlerFunc(answer(status)))
		defer proxy.Close()
		if status == 0 {
			proxy.Close()
		}
		s := fileSite(t)
		s.opts.Mirrors["docker.io"] = "https://127.0.0.1:1"
		store := s.run()
		store.transport.(loopbackOnly).RoundTripper.(*http.Transport).Proxy = http.ProxyURL(must(url.Parse(strings.Replace(proxy.URL, "//", "//ops:s3cret@", 1))))
		_, err := store.Image(t.Context(), "app:1", AMD64)
		wantError(t, err, want)
		if waited := s.clock.passed() > 0; waited != (status == 0) {
			t.Errorf("%d took %s", status, s.clock.passed())
		}
	}
}
