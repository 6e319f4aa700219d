// Package assets downloads or builds what the lab is made of: the hosts' disks and the contents of its mirror.
package assets

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/installer/installer/test/internal/mirror"
	"github.com/installer/installer/test/internal/process"
)

// format names the cache's layout and recipes. Another format lives in another folder, so none is ever misread.
const format = "v1"

// Cache holds finished assets, each in a folder named for its version.
type Cache struct {
	Dir string
	// Log is told of each asset that has to be made.
	Log io.Writer
	// Official returns the places to download from, or nil to build instead. It is called only when an asset is missing.
	Official func() *Official
}

// Mirror returns the folder of shelves that the mirror serves.
func (c *Cache) Mirror() string { return c.path("mirror") }

func (c *Cache) path(key string) string { return filepath.Join(c.Dir, format, key) }

// recipe fills out. It may leave anything in scratch.
type recipe func(out, scratch string) error

// ensure returns the folder of an asset, making it first if need be. The folder appears whole or not at all.
// Each asset has its own lock, so a long build holds up only those who need it.
func (c *Cache) ensure(ctx context.Context, key string, fill recipe) (string, error) {
	dir, work := c.path(key), c.path("work/"+key)
	if exists(dir) {
		return dir, nil
	}
	unlock, err := process.Lock(ctx, work+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(dir) {
		return dir, nil
	}
	if err := os.RemoveAll(work); err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	out, scratch := filepath.Join(work, "out"), filepath.Join(work, "scratch")
	for _, folder := range []string{out, scratch, filepath.Dir(dir)} {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return "", err
		}
	}
	fmt.Fprintf(c.Log, "lab: making %s\n", key)
	start := time.Now()
	if err := fill(out, scratch); err != nil {
		return "", fmt.Errorf("making %s: %w", key, err)
	}
	fmt.Fprintf(c.Log, "lab: made %s in %s\n", key, time.Since(start).Round(time.Second))
	return dir, os.Rename(out, dir)
}

// shelve ensures a part of the mirror.
func (c *Cache) shelve(ctx context.Context, name string, fill func(shelf mirror.Shelf, scratch string) error) error {
	_, err := c.ensure(ctx, "mirror/"+name, func(out, scratch string) error { return fill(mirror.Shelf(out), scratch) })
	return err
}

func (c *Cache) shelf(name string) mirror.Shelf { return mirror.Shelf(c.path("mirror/" + name)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
