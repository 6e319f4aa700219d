package artifacts

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/installer/installer/runtime/internal/checksum"
)

const (
	// attempts are the tries in a row that bring no new byte, which a download gets however long its server has been away.
	attempts = 4
	// busyAttempts are those for a server that says when to come back.
	busyAttempts = 8
	// smallLimit bounds what is read into memory: checksum files, manifests and image configs.
	smallLimit = 8 << 20
)

// source is one URL, which holds no login, and the way to ask for it.
type source struct {
	origin origin
	url    string
	send   func(*http.Request) (*http.Response, error)
	// logins says what part they have played so far.
	logins func() loginState
}

func (s *Store) fileSource(o origin, path string) source {
	client := &http.Client{Transport: notingPauses{s.transport}}
	logins := func() loginState { return loginState{matter: o.login != nil} }
	return source{origin: o, url: o.base.String() + path, logins: logins, send: func(req *http.Request) (*http.Response, error) {
		if o.login != nil {
			password, _ := o.login.Password()
			req.SetBasicAuth(o.login.Username(), password)
		}
		return client.Do(req)
	}}
}

type statusError int

func (e statusError) Error() string { return fmt.Sprintf("%d %s", int(e), http.StatusText(int(e))) }

// contentError says that the server answered in full, and wrongly.
type contentError string

func (e contentError) Error() string { return string(e) }

func statusOf(err error) int {
	if status, ok := errors.AsType[statusError](err); ok {
		return int(status)
	}
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func worthRetrying(err error) bool {
	if status := statusOf(err); status != 0 {
		return is[busyError](err) || status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
	}
	return !is[cacheError](err) && !is[contentError](err) && !is[*tls.CertificateVerificationError](err)
}

func (src source) explain(err error) error {
	if is[cacheError](err) {
		return err
	}
	advice, ofProxy := src.origin.advice(), proxyAdvice(err, src.origin.base.Host)
	switch status := statusOf(err); {
	case ofProxy != "":
		advice = ofProxy
	case status == http.StatusTooManyRequests, is[busyError](err) && status < http.StatusInternalServerError:
		advice = "the server limits requests: try later, log in for a higher limit, or name a mirror in artifacts.mirrors"
	case isRefusal(status):
		advice = src.refusalAdvice(status)
	case is[*tls.CertificateVerificationError](err):
		advice = "add the server's CA to this machine's trusted ones, or name its file in SSL_CERT_FILE"
	}
	return fmt.Errorf("cannot download %s: %w\n  %s", src.url, cause(err), advice)
}

// cause leaves out the URL inside an error, which after a redirect may be signed.
func cause(err error) error {
	if busy, ok := errors.AsType[busyError](err); ok {
		return busyError{cause(busy.error), busy.pause}
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// get makes one request, from byte offset on, and gives up when the server falls silent.
func (s *Store) get(ctx context.Context, src source, offset int64, use func(*http.Response, io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := fmt.Errorf("nothing arrived for %s", s.stall)
	watchdog := time.AfterFunc(s.stall, func() { cancel(stalled) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, src.url, nil)
	if err != nil {
		return err
	}
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := src.send(req)
	if err == nil {
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
			return statusError(resp.StatusCode)
		}
		err = use(resp, io.TeeReader(resp.Body, onWrite(func(int) { watchdog.Reset(s.stall) })))
	}
	if err != nil && errors.Is(context.Cause(ctx), stalled) {
		return stalled
	}
	return err
}

type onWrite func(n int)

func (f onWrite) Write(p []byte) (int, error) {
	f(len(p))
	return len(p), nil
}

func (s *Store) fetchSmall(ctx context.Context, src source, limit int) (data []byte, err error) {
	err = s.retry(ctx, src, func(ctx context.Context) (int64, error) {
		return 0, s.get(ctx, src, 0, func(_ *http.Response, body io.Reader) (err error) {
			if data, err = io.ReadAll(io.LimitReader(body, int64(limit)+1)); len(data) > limit {
				return contentError(fmt.Sprintf("it is larger than %d MiB", limit>>20))
			}
			return err
		})
	})
	return data, err
}

// fetchBlob brings content of a known digest into the cache. size is negative if unknown.
func (s *Store) fetchBlob(ctx context.Context, src source, digest string, size int64, report func(done, total int64)) (Blob, error) {
	// The URL is in the key, so that one repository's refusal is not handed to another that has the same layer.
	return share(ctx, s, "blob "+digest+" "+src.url, func() (Blob, error) {
		unlock, err := s.cache.lock(ctx, digest)
		if err != nil {
			return Blob{}, err
		}
		defer unlock()
		if b, ok := s.cache.blob(digest, size); ok {
			return b, nil
		}
		if err := s.downloads.Acquire(ctx, 1); err != nil {
			return Blob{}, err
		}
		defer s.downloads.Release(1)

		f, err := os.OpenFile(s.cache.path("partial", digest), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
		if err != nil {
			return Blob{}, cacheError{err}
		}
		defer f.Close()
		p := &partial{file: f, hash: sha256.New(), digest: digest, size: size, report: report}
		if p.have, err = io.Copy(p.hash, f); err != nil {
			return Blob{}, cacheError{err}
		}
		s.opts.Log.Debugf("downloading %s from byte %d", src.url, p.have)
		if err := s.retry(ctx, src, func(ctx context.Context) (int64, error) {
			err := s.complete(ctx, src, p)
			return p.have, err
		}); err != nil {
			return Blob{}, err
		}
		return s.cache.commit(f, digest)
	})
}

// partial is a download under way. Its file outlives the process, so that the next run goes on from there.
type partial struct {
	file       *os.File
	hash       hash.Hash
	digest     string
	have, size int64
	report     func(done, total int64)
}

func (p *partial) empty() error {
	p.hash.Reset()
	p.have = 0
	if err := p.file.Truncate(0); err != nil {
		return cacheError{err}
	}
	return nil
}

func (s *Store) complete(ctx context.Context, src source, p *partial) error {
	for checksum.Hex(p.hash) != p.digest {
		resumed := p.have > 0
		err := s.get(ctx, src, p.have, p.receive)
		if err != nil && (!resumed || statusOf(err) != http.StatusRequestedRangeNotSatisfiable) {
			return err
		}
		got := checksum.Hex(p.hash)
		if got == p.digest {
			break
		}
		// After a resume the fault may lie in the old part, so the server gets one clean try.
		if err := p.empty(); err != nil {
			return err
		}
		if !resumed {
			return contentError(fmt.Sprintf("its checksum is %s, but should be %s", got, p.digest))
		}
	}
	return nil
}

func (p *partial) receive(resp *http.Response, body io.Reader) error {
	if resp.StatusCode == http.StatusOK {
		if err := p.empty(); err != nil {
			return err
		}
	} else if !strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", p.have)) {
		return statusError(http.StatusRequestedRangeNotSatisfiable)
	}
	var total int64
	if resp.ContentLength >= 0 {
		total = p.have + resp.ContentLength
	}
	if p.size >= 0 {
		body = io.LimitReader(body, p.size-p.have+1)
	}
	_, err := io.CopyBuffer(io.MultiWriter(diskWriter{p.file}, p.hash, onWrite(func(n int) {
		p.have += int64(n)
		// The end is reported once the content has been checked.
		if p.have != total {
			p.report(p.have, total)
		}
	})), body, make([]byte, 256<<10))
	return err
}
