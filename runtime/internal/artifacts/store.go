package artifacts

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/installer/installer/runtime/internal/bundle"
)

// Options sets up a Store.
type Options struct {
	// Bundle, if set, replaces the network. The cache then serves only to pack a VIP program of another version than the bundle's.
	Bundle *bundle.Bundle
	// CacheDir defaults to "installer" in the user's cache folder.
	CacheDir string
	// Mirrors maps an official host to the base URL that stands in for it.
	Mirrors map[string]string
	// Access, if set, gives the Clusterfile's login and CA for a registry or mirror. With an error come the parts that could be had.
	Access func(host string) (Access, error)
	// VIPDir is where the VIP program is looked for first. It defaults to the running executable's folder.
	VIPDir string
	// Progress hears of downloads only, from many goroutines. total is 0 while unknown; a finished download
	// ends with done == total.
	Progress func(name string, done, total int64)
	Log      logrus.FieldLogger
	// Warn tells the operator, and each text only once. It defaults to the log.
	Warn func(string)
}

// Store hands out packages and images for one run. It is safe for concurrent use, and processes may share its cache.
type Store struct {
	opts      Options
	cache     *cache
	transport http.RoundTripper
	downloads *semaphore.Weighted
	encoders  *semaphore.Weighted
	flights   singleflight.Group

	refreshed   sync.Map // keys of :latest images that this run has asked about, so that all hosts get the same one
	vipPrograms sync.Map // Arch to program
	relays      sync.Map // Arch to RelayProgram
	warned      sync.Map // texts
	servers     sync.Map // host to *server

	clock          clock
	stall, refresh time.Duration
}

const parallelDownloads = 6

// NewStore touches neither disk nor network.
func NewStore(opts Options) *Store {
	if opts.Progress == nil {
		opts.Progress = func(string, int64, int64) {}
	}
	if opts.Log == nil {
		quiet := logrus.New()
		quiet.SetOutput(io.Discard)
		opts.Log = quiet
	}
	if opts.Warn == nil {
		opts.Warn = func(text string) { opts.Log.Warn(text) }
	}
	return &Store{
		opts:  opts,
		cache: newCache(opts.CacheDir, opts.Log),
		transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			OnProxyConnectResponse: checkTunnel,
			DialContext:            (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			TLSHandshakeTimeout:    10 * time.Second,
			IdleConnTimeout:        30 * time.Second,
			MaxIdleConnsPerHost:    parallelDownloads,
			ForceAttemptHTTP2:      true,
			// Checksums and ranges are about the bytes as they are stored.
			DisableCompression: true,
		},
		downloads: semaphore.NewWeighted(parallelDownloads),
		encoders:  semaphore.NewWeighted(parallelEncoders),
		stall:     30 * time.Second,
		clock:     realClock{},
		refresh:   3 * time.Second,
	}
}

func (s *Store) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if _, told := s.warned.LoadOrStore(text, true); !told {
		s.opts.Warn(text)
	}
}

// share runs work once for all who ask for key at the same time. They share its failure too, so that 200 hosts
// do not each wait out a dead mirror, unless it failed only because the first caller gave up.
func share[T any](ctx context.Context, s *Store, key string, work func() (T, error)) (T, error) {
	type outcome struct {
		value     T
		abandoned bool
	}
	for ctx.Err() == nil {
		flight := s.flights.DoChan(key, func() (any, error) {
			value, err := work()
			return outcome{value, err != nil && ctx.Err() != nil}, err
		})
		select {
		case result := <-flight:
			if out := result.Val.(outcome); !out.abandoned {
				return out.value, result.Err
			}
		case <-ctx.Done():
		}
	}
	var none T
	return none, ctx.Err()
}

// origin is where an official host's content is fetched. The login is kept apart, so base may be printed.
type origin struct {
	host  string
	base  url.URL
	login *url.Userinfo
}

func (s *Store) originOf(host string) (origin, error) {
	mirror, ok := s.opts.Mirrors[host]
	if !ok {
		return origin{host: host, base: url.URL{Scheme: "https", Host: host}}, nil
	}
	// Neither the text nor the parser's error is shown: both may hold the password. An @ in the path is a
	// password with a bare slash in it.
	u, err := url.Parse(mirror)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" ||
		u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.Path, "@") {
		return origin{}, fmt.Errorf("artifacts.mirrors: the entry for %s is not a base URL: "+
			"write http(s)://[USER:PASSWORD@]HOST[:PORT][/PATH], with the login percent-encoded", host)
	}
	return origin{host, url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(u.Path, "/")}, u.User}, nil
}

func (o origin) advice() string {
	if o.base.String() == "https://"+o.host {
		return fmt.Sprintf("check the version or name, and this machine's access to %s, or name a mirror of it in artifacts.mirrors", o.host)
	}
	return fmt.Sprintf("check that the mirror of %s in artifacts.mirrors is reachable and holds it", o.host)
}
