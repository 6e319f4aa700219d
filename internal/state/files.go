package state

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
)

// dated matches the names that the installer gives. Other files are the operator's, and nothing prunes them.
var dated = regexp.MustCompile(`^\d{8}T\d{6}Z-(v[\d.]+\.backup(\.age)?|before-.*)$`)

// Prunable runs write, which adds to the cluster's Backups or Snapshots and prunes what is there. Before that, each
// file that is not known to be this cluster's is moved to its own cluster's folder, or to clusters/unknown.
// inside gives the ID that a file itself names, if any, and moved is told of each file's new place.
func (f Folder) Prunable(id, kind string, inside func(path string) string, moved func(from, to string), write func() error) error {
	dir, apart := filepath.Join(string(f), kind), false
	var before []string
	err := f.update(func(l *ledger) error {
		apart = f.dirOf(l.find(id)) != string(f)
		if apart {
			return nil
		}
		names, err := datedFiles(dir)
		for _, name := range names {
			from := filepath.Join(dir, name)
			owner := cmp.Or(inside(from), l.Files[path.Join(kind, name)])
			if owner == id {
				before = append(before, name)
				continue
			}
			to, err := moveInto(filepath.Join(f.apart(owner), kind), from)
			if err != nil {
				return err
			}
			delete(l.Files, path.Join(kind, name))
			moved(from, to)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err = write(); apart {
		return err
	}
	// A snapshot or an encrypted backup does not say whose it is.
	return errors.Join(err, f.update(func(l *ledger) error {
		names, err := datedFiles(dir)
		for _, name := range slices.Concat(before, names) {
			delete(l.Files, path.Join(kind, name))
			if slices.Contains(names, name) {
				l.Files[path.Join(kind, name)] = id
			}
		}
		return err
	}))
}

func datedFiles(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if dated.MatchString(e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// moveInto replaces nothing.
func moveInto(dir, from string) (to string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	to = filepath.Join(dir, filepath.Base(from))
	for n := 2; ; n++ {
		if _, err := os.Lstat(to); err != nil {
			break
		}
		to = filepath.Join(dir, fmt.Sprintf("%d-%s", n, filepath.Base(from)))
	}
	if err := os.Rename(from, to); err != nil {
		return "", fmt.Errorf("%s is not known to be this cluster's, and cannot be set aside: %w\n  move it elsewhere, then run the same command again", from, err)
	}
	return to, nil
}
