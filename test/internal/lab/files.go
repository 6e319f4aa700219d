package lab

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed boot
var boot embed.FS

func embedded(name string) string {
	text, err := boot.ReadFile("boot/" + name)
	if err != nil {
		panic(err) // The names are constants.
	}
	return string(text)
}

// file is a file to be written. With the mode fs.ModeSymlink, text is its target.
type file struct {
	path, text string
	mode       fs.FileMode
}

func writeFiles(root string, files ...file) error {
	for _, f := range files {
		path := filepath.Join(root, f.path)
		folderMode := fs.FileMode(0o755)
		if filepath.Base(filepath.Dir(path)) == ".ssh" {
			folderMode = 0o700
		}
		err := os.MkdirAll(filepath.Dir(path), folderMode)
		if err != nil {
			return err
		}
		if f.mode == fs.ModeSymlink {
			err = os.Symlink(f.text, path)
		} else {
			err = os.WriteFile(path, []byte(f.text), f.mode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
