package spread

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/installer/installer/pkg/remote"
)

// Progress is told how many bytes of a transfer have gone.
type Progress = func(done, total int64)

// watch reports on blobs, which another step may have asked for first, until it is stopped.
func watch(holdings []*holding, total int64, report Progress) (stop func()) {
	tell := func() {
		var done int64
		for _, h := range holdings {
			done += h.sent.Load()
		}
		report(min(done, total), total)
	}
	stopped, ticker := make(chan struct{}), time.NewTicker(200*time.Millisecond)
	var watching sync.WaitGroup
	watching.Go(func() {
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				tell()
			case <-stopped:
				tell()
				return
			}
		}
	})
	return func() {
		close(stopped)
		watching.Wait()
	}
}

// Metered gives the files for one upload, which reports their bytes as one transfer.
func Metered(files []remote.File, report Progress) []remote.File {
	files = slices.Clone(files)
	var done atomic.Int64
	var total int64
	for i := range files {
		total += files[i].Size
		var counted int64
		files[i].Progress = func(sent int64) {
			report(done.Add(sent-counted), total)
			counted = sent
		}
	}
	return files
}
