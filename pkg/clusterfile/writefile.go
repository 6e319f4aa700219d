package clusterfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/installer/installer/internal/atomicfile"
)

// WriteFile replaces the file at path, or the one that a link there leads to, in one step: after a crash it
// holds all of the old content or all of the new. Its mode and owner stay. A new file gets mode 0600.
func WriteFile(path string, data []byte) error {
	if err := writeFile(path, data); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func writeFile(path string, data []byte) error {
	target, old, err := follow(path)
	if err != nil {
		return err
	}
	if old != nil && !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	temp, err := os.CreateTemp(filepath.Dir(target), ".clusterfile-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	defer temp.Close()
	if old != nil {
		if err := keepOwner(temp, old); err != nil {
			return fmt.Errorf("its owner would change; run as that user: %w", err)
		}
		if err := temp.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	return atomicfile.Replace(target, temp, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// follow resolves links, also one whose target does not exist yet. Then the FileInfo is nil.
func follow(path string) (string, fs.FileInfo, error) {
	for range 40 {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", nil, err
		}
		path = filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, info, err
		}
		if path, err = os.Readlink(path); err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", nil, errors.New("its links form a loop")
}
