package runtime

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/spread"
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
	return withHosts(ctx, file, on, o, func(ctx context.Context, s *session.Session, hosts []*snapshot.Host) ([]Outcome, error) {
		if err := s.OpenInputs(ctx, "", false); err != nil {
			return nil, err
		}
		site := s.OpenSite(ctx, len(hosts), nil)
		defer site.Close()
		begin := sync.OnceFunc(func() { s.Progress.Stage("Copy " + filepath.Base(source)) })
		return onEach(ctx, s, hosts, func(ctx context.Context, h *snapshot.Host) error {
			begin()
			return s.Task(ctx, h.ID(), "copy to "+target, func(ctx context.Context, task *progress.Task) error {
				host := s.Fleet.Host(h.ID())
				if err := host.Connect(ctx); err != nil {
					return err
				}
				ip := append(slices.Clone(h.Spec.NodeIP), host.Peer())[0]
				return site.Upload(ctx, spread.Host{ID: h.ID(), Label: h.ID(), IP: ip, Shell: host}, task.Bytes, files...)
			})
		})
	})
}
