package runtime

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/session"
)

// Copy puts a local file or folder at an absolute path on the chosen hosts. A target that ends in "/" is a folder to put it in.
func Copy(ctx context.Context, file *clusterfile.Cluster, on Selection, source, target string, o Options) ([]Outcome, error) {
	if !path.IsAbs(target) {
		return nil, fmt.Errorf("the target %q must be an absolute path", target)
	}
	if strings.HasSuffix(target, "/") {
		target += filepath.Base(source)
	}
	files, err := inputs.LocalFiles(source, target)
	if err != nil {
		return nil, err
	}
	var begun sync.Once
	return fanOut(ctx, file, on, o, func(ctx context.Context, s *session.Session, id string) error {
		begun.Do(func() { s.Progress.Stage("Copy " + filepath.Base(source)) })
		return s.Task(ctx, id, "copy to "+target, func(ctx context.Context, task *progress.Task) error {
			return s.Fleet.Host(id).Upload(ctx, fleet.Metered(files, task.Bytes)...)
		})
	})
}
