package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/installer/installer/internal/atomicfile"
	"github.com/installer/installer/runtime/internal/record"
)

// Target gives the file that a backup to path would replace or make. Unless forced, it refuses to replace
// anything but an empty file or a backup that is known to be of this cluster.
func Target(path string, cluster record.Identity, force bool) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return "", fmt.Errorf("there is no folder %s\n  make it, or name another file", filepath.Dir(path))
		}
		return path, nil
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", path, err)
	}
	info, err := os.Stat(target)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a regular file\n  name a file for the backup", path)
	case force || info.Size() == 0:
		return target, nil
	}
	why := "is a backup of another cluster"
	switch held, err := clusterIn(target, info.Size()); {
	case errors.Is(err, errEncrypted):
		why = "is encrypted, so nothing shows that it is a backup"
	case err != nil:
		why = "is not a backup that this installer can read"
	case held.ID == cluster.ID:
		return target, nil
	}
	return "", fmt.Errorf("%s exists and %s\n  name another file, or replace it with --force", path, why)
}

func clusterIn(path string, size int64) (none record.Identity, err error) {
	file, err := os.Open(path)
	if err != nil {
		return none, err
	}
	defer file.Close()
	content, err := (&Backup{stored: io.NewSectionReader(file, 0, size)}).plain()
	if err != nil {
		return none, err
	}
	if content, err = find(content, recordName); err != nil {
		return none, err
	}
	data, err := io.ReadAll(io.LimitReader(content, smallLimit))
	if err != nil {
		return none, err
	}
	cluster, err := record.Decode[record.Cluster](data)
	if err != nil {
		return none, err
	}
	return cluster.Cluster, nil
}

// Save puts what write gives at path, with mode 0600, whole or not at all.
func Save(path string, write func(io.Writer) error) error {
	// The name is fixed, so that the keys in what a killed run left go with the next.
	partial := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".partial")
	if err := os.Remove(partial); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return atomicfile.Replace(path, file, write)
}

// kept is how many backups Prune leaves, besides the last of an earlier release.
const kept = 5

var (
	automatic = regexp.MustCompile(`^\d{8}T\d{6}Z-(v[\d.]+)\.backup(?:\.age)?$`)
	abandoned = regexp.MustCompile(`^\.\d{8}T\d{6}Z-v[\d.]+\.backup(?:\.age)?\.partial$`)
)

// Name names a backup for a folder that Prune looks after.
func Name(m Manifest, encrypted bool) string {
	name := fmt.Sprintf("%s-%s.backup", m.Created.UTC().Format("20060102T150405Z"), m.Kubernetes)
	if encrypted {
		name += ".age"
	}
	return name
}

// Prune removes old backups that Name named, but never the one just made. The last of another release stays too,
// however often an upgrade is run again: it is the way back.
func Prune(dir, made string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	release := func(name string) string { return automatic.ReplaceAllString(name, "$1") }
	count, wayBack := 1, false
	for _, entry := range slices.Backward(entries) {
		name := entry.Name()
		stale := abandoned.MatchString(name)
		if automatic.MatchString(name) && name != made {
			other := release(name) != release(made)
			count++
			stale, wayBack = count > kept && (wayBack || !other), wayBack || other
		}
		if stale {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}
