package runtime

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/fleet"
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
	files, err := localFiles(source, target)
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

func localFiles(source, target string) (files []remote.File, err error) {
	if source, err = filepath.EvalSymlinks(source); err != nil {
		return nil, err
	}
	err = filepath.WalkDir(source, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file", name)
		}
		below, err := filepath.Rel(source, name)
		if err != nil {
			return err
		}
		sum, err := artifacts.HashFile(name)
		files = append(files, remote.File{
			Path: path.Join(target, filepath.ToSlash(below)), Mode: info.Mode().Perm(), Size: info.Size(), SHA256: sum,
			Open: func() (io.ReadCloser, error) { return os.Open(name) },
		})
		return err
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no files", source)
	}
	return files, err
}
