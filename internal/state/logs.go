package state

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const keptLogs = 50

// Log is the log of one run, named TIME-COMMAND.OWNER.log. It starts before any host has said which cluster this is,
// so until Assign its owner is the file's list of masters.
type Log struct {
	file         *os.File
	folder       Folder
	dir          string
	start, owner string
}

func mastersWord(masters []string) string {
	return fmt.Sprintf("hosts-%.4x", sha256.Sum256([]byte(strings.Join(masters, " "))))
}

// OpenLog starts a log, which must be closed.
func (f Folder) OpenLog(command string, masters []string) (l *Log, err error) {
	l = &Log{
		folder: f, dir: filepath.Join(string(f), logs),
		start: time.Now().UTC().Format("20060102T150405.000Z-") + command, owner: mastersWord(masters),
	}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return nil, err
	}
	if l.file, err = os.OpenFile(l.Name(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	return l, nil
}

// Name is the log's path as it is now.
func (l *Log) Name() string { return filepath.Join(l.dir, l.start+"."+l.owner+".log") }

func (l *Log) Write(p []byte) (int, error) { return l.file.Write(p) }

// Assign moves the log to its cluster. After a failure it stays where it was.
func (l *Log) Assign(id string) error {
	known, err := l.folder.read()
	if err != nil {
		return err
	}
	next := *l
	next.dir, next.owner = filepath.Join(l.folder.dirOf(known.find(id)), logs), fileWord(id)
	if err := errors.Join(os.MkdirAll(next.dir, 0o700), os.Rename(l.Name(), next.Name())); err != nil {
		return err
	}
	l.dir, l.owner = next.dir, next.owner
	return nil
}

// Close also prunes the older logs of the same owner.
func (l *Log) Close() error {
	old, _ := logsIn(l.dir, l.owner) // An old log that stays does no harm.
	for _, path := range old[:max(len(old)-keptLogs, 0)] {
		_ = os.Remove(path)
	}
	return l.file.Close()
}

// Logs lists, oldest first, the logs of a cluster and of the runs that got no answer from these masters. With no ID,
// the cluster is the one that last had these masters.
func (f Folder) Logs(id string, masters []string) ([]string, error) {
	l, err := f.read()
	if err != nil {
		return nil, err
	}
	for _, e := range slices.Backward(l.Clusters) {
		if id == "" && slices.ContainsFunc(e.Masters, func(m string) bool { return slices.Contains(masters, m) }) {
			id = e.ID
		}
	}
	near, errNear := logsIn(filepath.Join(string(f), logs), fileWord(id), mastersWord(masters))
	apart, errApart := logsIn(filepath.Join(f.apart(id), logs), fileWord(id))
	return slices.SortedFunc(slices.Values(append(near, apart...)), func(a, b string) int {
		return strings.Compare(filepath.Base(a), filepath.Base(b))
	}), errors.Join(errNear, errApart)
}

func logsIn(dir string, owners ...string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if slices.ContainsFunc(owners, func(owner string) bool { return strings.HasSuffix(e.Name(), "."+owner+".log") }) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, err
}

// IDs gives the IDs of a file's hosts.
func IDs[Host interface{ ID() string }](hosts []Host) (ids []string) {
	for _, h := range hosts {
		ids = append(ids, h.ID())
	}
	return ids
}
