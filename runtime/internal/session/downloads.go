package session

import (
	"context"
	"sync"

	"github.com/installer/installer/pkg/progress"
)

// downloadBars gives each download that really runs a row of its own.
type downloadBars struct {
	view  *progress.View
	mu    sync.Mutex
	tasks map[string]*progress.Task
}

func (b *downloadBars) update(name string, done, total int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tasks[name] == nil {
		b.tasks[name] = b.view.Start(name, "download")
	}
	b.tasks[name].Bytes(done, total)
	if done == total {
		b.tasks[name].End(nil)
	}
}

func (b *downloadBars) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, task := range b.tasks {
		task.End(context.Canceled)
	}
}
