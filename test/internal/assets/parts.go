package assets

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// part is something that a lab needs, named as a user knows it.
type part struct {
	name string
	make func(context.Context) error
}

// reportEvery is long enough for a lab whose parts are all in the cache to say nothing.
const reportEvery = 30 * time.Second

// makeParts makes a few parts at a time, and says how far it is. With all at once, each would compile the packages
// that they share before any had put them in Go's cache.
func makeParts(ctx context.Context, log io.Writer, parts []part) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.NumCPU() + 1)
	state := &progress{total: len(parts)}
	var reporter sync.WaitGroup
	defer reporter.Wait()
	reporter.Go(func() { state.report(ctx, log) })
	for _, p := range parts {
		group.Go(func() error {
			defer state.begin(p.name)()
			return p.make(ctx)
		})
	}
	return group.Wait()
}

type progress struct {
	mu          sync.Mutex
	total, done int
	making      []string
}

func (p *progress) begin(name string) (end func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.making = append(p.making, name)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.making = slices.DeleteFunc(p.making, func(other string) bool { return other == name })
		p.done++
	}
}

func (p *progress) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Sprintf("%d of %d parts are ready; making %s", p.done, p.total, strings.Join(p.making, ", "))
}

func (p *progress) report(ctx context.Context, log io.Writer) {
	start, tick := time.Now(), time.NewTicker(reportEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			fmt.Fprintf(log, "lab: after %s, %s\n", time.Since(start).Round(time.Second), p)
		}
	}
}
