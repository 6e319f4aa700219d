package gateway

import (
	"context"
	"errors"
	"time"
)

const (
	// readyLimit is how long an API server may take to say that it is ready.
	readyLimit = 4 * time.Second
	// recheck is how long an API server repeats its last verdict on etcd.
	recheck = time.Second
)

// IsReady is Ready for those who will not wait: a server that is slow to say so is not ready.
func (g *Gateway) IsReady(ctx context.Context, m Master) bool {
	ctx, cancel := context.WithTimeout(ctx, readyLimit)
	defer cancel()
	return g.Ready(ctx, m) == nil
}

// Read runs read, which asks g.API, through one ready master after another until it succeeds. It returns the masters
// that failed before that, and goes on using the others.
//
// An API server whose etcd has just gone still says that it is ready, and leaves requests hanging. So a slow read
// lasts only while its master stays ready. The last master keeps its read, since there is no better one.
func (g *Gateway) Read(ctx context.Context, ready []Master, read func(context.Context) error) (failed []Master, err error) {
	err = errors.New("no API server is ready")
	for i, m := range ready {
		g.Use(ready[i:]...)
		reading, stop := context.WithCancel(ctx)
		if i < len(ready)-1 {
			go func() {
				defer stop()
				g.awaitUnready(reading, m)
			}()
		}
		err = read(reading)
		stop()
		if err == nil {
			return ready[:i], nil
		}
	}
	for _, m := range ready {
		g.Add(m)
	}
	return nil, err
}

// awaitUnready also returns when ctx ends.
func (g *Gateway) awaitUnready(ctx context.Context, m Master) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(recheck):
		}
		if !g.IsReady(ctx, m) {
			return
		}
	}
}
