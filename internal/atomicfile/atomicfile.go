// Package atomicfile replaces files so that a crash leaves all of the old content or all of the new.
package atomicfile

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"path/filepath"
)

// WriteFile puts data at path, with mode 0600.
func WriteFile(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Write puts what fill writes at path, with mode 0600.
func Write(path string, fill func(io.Writer) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	return Replace(path, temp, fill)
}

// Replace is Write through a temporary file whose name, mode or owner the caller has chosen. It must be on path's
// file system. Replace closes it, and removes it on failure.
func Replace(path string, temp *os.File, fill func(io.Writer) error) error {
	defer os.Remove(temp.Name())
	defer temp.Close()
	buffered := bufio.NewWriterSize(temp, 1<<20)
	if err := fill(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return Commit(path, temp)
}

// Commit syncs and closes a complete file, and renames it to path. On failure the file stays where it was.
func Commit(path string, temp *os.File) error {
	if err := cmp.Or(temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // The file is in place, and not every file system can sync a folder.
		dir.Close()
	}
	return nil
}
