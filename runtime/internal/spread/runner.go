package spread

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/internal/relay"
	"github.com/installer/installer/runtime/internal/content"
)

// blobsAtOnce is for each host. It hides the round trips of small blobs.
const blobsAtOnce = 6

// runner directs one host's relay. Once that has failed, the host is served over SSH for the rest of the run.
type runner struct {
	station
	site  *Site
	shell Shell
	log   logrus.FieldLogger
	life  context.Context
	end   context.CancelCauseFunc

	// ready starts the relay, once. client is set when it has succeeded.
	ready   func() error
	started atomic.Bool
	client  *relay.Client

	mu   sync.Mutex
	held map[string]*holding
}

// holding is the one attempt to bring a blob to a host.
type holding struct {
	path func() (string, error)
	// sent counts what has come from this machine so far, or all once it is there.
	sent atomic.Int64
}

func newRunner(s *Site, h Host) *runner {
	r := &runner{
		station: station{label: h.Label, ip: h.IP, reached: map[*station]bool{}},
		site:    s, shell: h.Shell, log: s.Log.WithField("host", h.ID), held: map[string]*holding{},
	}
	r.life, r.end = context.WithCancelCause(s.life)
	r.ready = sync.OnceValue(func() error {
		err := r.start()
		if err != nil {
			r.stop(err)
		}
		return err
	})
	return r
}

// stop ends the relay, which frees all that it holds.
func (r *runner) stop(cause error) {
	if r.life.Err() == nil {
		r.log.WithError(cause).Info("the host goes on without a relay")
	}
	r.end(cause)
	r.site.routes.drop(&r.station)
}

// transfer tries one source after another, and last this machine, which is nil.
func (r *runner) transfer(blob string, from func(source *station) error) error {
	for {
		source, err := r.site.routes.await(r.life, &r.station, blob)
		if err != nil {
			return err
		}
		err = from(source)
		result := failed
		switch {
		case err == nil:
			result = arrived
		case source == nil:
		// A relay forgets no blob, so it was another that answered: hosts behind NAT may share an address.
		case errors.Is(err, relay.ErrUnreached), errors.Is(err, relay.ErrAbsent):
			result = unreached
		case errors.Is(err, relay.ErrCorrupt):
			result = corrupt
			r.site.warn("%s passed on content that does not match its digest, so hosts get it elsewhere; look at that host's disk and memory", source.label)
		}
		r.site.routes.end(&r.station, source, blob, result)
		if result == arrived || result == failed {
			return err
		}
		r.log.WithError(err).WithField("source", source.label).Info("trying another source")
	}
}

// offer makes the host a source, if it has the blob already.
func (r *runner) offer(blob content.Blob) {
	if r.ready() != nil {
		return
	}
	_, err := r.client.Hold(r.life, relay.Order{SHA256: blob.SHA256, Size: blob.Size, KeptAt: blob.KeptAt}, nil)
	switch {
	case err == nil:
		r.site.routes.found(&r.station, blob.SHA256)
	case !errors.Is(err, relay.ErrAbsent):
		// One whose disk hangs would hold up every further blob as long.
		r.stop(err)
	}
}

// spot says where a host is to hold blobs, and how much it is about to fill there.
type spot struct {
	folder string
	room   int64
}

func (r *runner) holdingOf(blob content.Blob, at spot) *holding {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held[blob.SHA256] == nil {
		h := new(holding)
		h.path = sync.OnceValues(func() (string, error) { return r.bring(blob, at, &h.sent) })
		r.held[blob.SHA256] = h
	}
	return r.held[blob.SHA256]
}

func (r *runner) bring(blob content.Blob, at spot, sent *atomic.Int64) (path string, err error) {
	r.site.seek(blob)
	if err := r.ready(); err != nil {
		return "", err
	}
	err = r.transfer(blob.SHA256, func(source *station) (err error) {
		order := relay.Order{SHA256: blob.SHA256, Size: blob.Size, Folder: at.folder, Room: at.room}
		if source != nil {
			order.From = source.address
			path, err = r.client.Hold(r.life, order, nil)
			return err
		}
		file, err := blob.Open()
		if err != nil {
			return ownError{err}
		}
		defer file.Close()
		body := &counted{content: file, sent: sent}
		if path, err = r.client.Hold(r.life, order, body); body.err.Load() != nil {
			return ownError{*body.err.Load()}
		}
		return err
	})
	if err == nil {
		sent.Store(blob.Size)
	}
	return path, err
}

// gather has the relay hold the blobs, and gives their paths by digest.
func (r *runner) gather(ctx context.Context, blobs []content.Blob, at func(content.Blob) spot, report Progress) (map[string]string, error) {
	defer context.AfterFunc(ctx, func() { r.stop(context.Cause(ctx)) })()
	holdings := make([]*holding, len(blobs))
	for i, blob := range blobs {
		holdings[i] = r.holdingOf(blob, at(blob))
	}
	defer watch(holdings, sizeOf(blobs), report)()
	var group errgroup.Group
	group.SetLimit(blobsAtOnce)
	for _, h := range holdings {
		group.Go(func() error {
			_, err := h.path()
			if err != nil {
				r.stop(err)
			}
			return err
		})
	}
	if group.Wait() != nil {
		return nil, context.Cause(r.life)
	}
	paths := map[string]string{}
	for i, h := range holdings {
		paths[blobs[i].SHA256], _ = h.path() // None has failed.
	}
	return paths, nil
}

// ownError is a failure to read content on this machine, which no other way to the host can avoid.
type ownError struct{ error }

func (e ownError) Unwrap() error { return e.error }

type counted struct {
	content io.Reader
	sent    *atomic.Int64
	err     atomic.Pointer[error]
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.content.Read(p)
	c.sent.Add(int64(n))
	if err != nil && !errors.Is(err, io.EOF) {
		c.err.Store(&err)
	}
	return n, err
}
