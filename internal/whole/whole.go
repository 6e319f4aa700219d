// Package whole replaces files so that a crash leaves all of the old content or all of the new.
package whole

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"path/filepath"
)

// Replace fills temp, a new file in path's folder, and renames it to path. It closes temp, and removes it on failure.
func Replace(path string, temp *os.File, fill func(io.Writer) error) error {
	defer os.Remove(temp.Name())
	defer temp.Close()
	buffered := bufio.NewWriterSize(temp, 1<<20)
	if err := fill(buffered); err != nil {
		return err
	}
	if err := cmp.Or(buffered.Flush(), temp.Sync(), temp.Close()); err != nil {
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
