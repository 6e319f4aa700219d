// Package support writes the archive of a cluster's state. Nothing gets into it unscrubbed.
package support

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/scrub"
)

// Archive is a gzipped tar file with one folder at its top. It is safe for concurrent use.
type Archive struct {
	top      string
	scrubber *scrub.Scrubber

	mu  sync.Mutex
	zip *gzip.Writer
	tar *tar.Writer
	err error
}

// New starts an archive, which must be closed.
func New(w io.Writer, top string, scrubber *scrub.Scrubber) *Archive {
	zip := gzip.NewWriter(w)
	return &Archive{top: top, scrubber: scrubber, zip: zip, tar: tar.NewWriter(zip)}
}

// Scrub gives a text as the archive would hold it.
func (a *Archive) Scrub(text string) string {
	// Colours could part a name from its value, and whoever reads the archive has a terminal too.
	if strings.ContainsFunc(text, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' && r != '\t' }) {
		text = remote.Clean(text)
	}
	return a.scrubber.Text(text)
}

// Add scrubs a text and stores it. Close reports a failure.
func (a *Archive) Add(name, text string) {
	text = a.Scrub(text)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil {
		a.err = a.tar.WriteHeader(&tar.Header{Name: a.top + confined(name), Mode: 0o600, Size: int64(len(text)), ModTime: time.Now().Truncate(time.Second)})
	}
	if a.err == nil {
		_, a.err = io.WriteString(a.tar, text)
	}
}

// confined gives a name that starts with a slash, never leads upwards, and can be unpacked on any system.
func confined(name string) string {
	return path.Clean("/" + strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || strings.ContainsRune(`\:*?"<>|`, r) {
			return '_'
		}
		return r
	}, name))
}

// Close ends the archive, and gives the first failure to write it.
func (a *Archive) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return a.err
	}
	return errors.Join(a.tar.Close(), a.zip.Close())
}
