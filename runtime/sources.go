package runtime

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"

	"github.com/installer/installer/internal/home"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/inputs"
)

// openSources readies the store and the inputs, on the bundle if there is one.
func (s *session) openSources(ctx context.Context, path string, verify bool) (err error) {
	if path, err = home.Expand(path); err != nil {
		return err
	}
	var b *bundle.Bundle
	if path != "" {
		if b, err = bundle.Open(path); err != nil {
			return err
		}
	}
	s.bars = &downloadBars{view: s.Progress, tasks: map[string]*progress.Task{}}
	s.inputs = &inputs.Inputs{File: s.file, Bundle: b, Store: artifacts.NewStore(artifacts.Options{
		Bundle: b, CacheDir: s.CacheDir, Mirrors: s.file.Spec.Artifacts.Mirrors, Progress: s.bars.update, Log: s.Log,
	})}
	if b == nil || !verify {
		return nil
	}
	s.Progress.Stage("Check the bundle")
	return s.task(ctx, "bundle", "verify "+filepath.Base(path), func(ctx context.Context, task *progress.Task) error { return b.Verify(ctx, task.Bytes) })
}

func (s *session) bundlePath() string { return cmp.Or(s.Bundle, s.file.Spec.Artifacts.Bundle) }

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
	if b.tasks[name].Bytes(done, total); done == total {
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
