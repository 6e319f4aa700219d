package inputs

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/content"
)

// LocalFiles lists a file, or all below a folder, as uploads to the target.
func LocalFiles(source, target string) (files []content.File, err error) {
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
		files = append(files, content.File{
			Path: path.Join(target, filepath.ToSlash(below)), Mode: info.Mode().Perm(),
			Blob: content.Blob{Size: info.Size(), SHA256: sum, Open: func() (io.ReadCloser, error) { return os.Open(name) }},
		})
		return err
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no files", source)
	}
	return files, err
}
