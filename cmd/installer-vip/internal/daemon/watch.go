package daemon

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/health"
	"github.com/installer/installer/cmd/installer-vip/internal/master"
)

const (
	maxWatchPause = 8 * time.Second
	cannotFollow  = "cannot follow the cluster's list of masters"
)

// watch is the one open watch of the list. Each has its own channels, so
// nothing that an abandoned one was about to say is ever heard.
type watch struct {
	master netip.Addr
	cancel context.CancelFunc
	values chan []byte
	ended  chan error

	pause     time.Duration
	notBefore time.Time
}

func (w *watch) stop() {
	if w.cancel != nil {
		w.cancel()
	}
	*w = watch{master: w.master}
}

// steerWatch keeps the watch on a ready master.
func (d *daemon) steerWatch(ctx context.Context) {
	w := &d.watch
	if w.cancel != nil && d.tracker.State(w.master) != health.Ready {
		w.stop()
	}
	if w.cancel != nil || time.Now().Before(w.notBefore) {
		return
	}
	ready := slices.DeleteFunc(d.tracker.Masters(), func(a netip.Addr) bool { return d.tracker.State(a) != health.Ready })
	if len(ready) > 1 {
		ready = slices.DeleteFunc(ready, func(a netip.Addr) bool { return a == w.master })
	}
	if len(ready) == 0 {
		return
	}

	ctx, cancel := context.WithCancel(ctx)
	values, ended := make(chan []byte), make(chan error, 1)
	w.master, w.cancel, w.values, w.ended = ready[rand.IntN(len(ready))], cancel, values, ended
	client := master.NewClient(d.cfg, w.master)
	d.workers.Go(func() {
		defer client.Disconnect()
		ended <- client.Follow(ctx, func(value []byte) {
			select {
			case values <- value:
			case <-ctx.Done():
			}
		})
	})
	w.notBefore = time.Now().Add(max(w.pause, checkInterval))
}

// watchEnded spaces attempts from their starts: a long watch that breaks is
// replaced at once, while one that cannot start is tried less and less often.
func (d *daemon) watchEnded(err error) {
	d.report(cannotFollow, err)
	w := &d.watch
	pause, notBefore := time.Duration(0), w.notBefore
	if time.Now().Before(notBefore) {
		pause = min(max(2*w.pause, checkInterval), maxWatchPause)
	}
	w.stop()
	w.pause, w.notBefore = pause, notBefore
}
