package artifacts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// CacheEntry has the fields of runtime.CacheEntry.
type CacheEntry struct {
	Kind, Name, Arch, Source string
	Size                     int64
	LastUsed                 time.Time
}

// Inventory is what a cache holds.
type Inventory struct {
	cache *cache
	// files has each file of the cache by its path, and records those of names/ that can be read.
	files   map[string]fs.FileInfo
	records map[string]record
	items   []item
}

// item is an entry with its files, which other entries may share.
type item struct {
	CacheEntry
	paths []string
}

const (
	leftovers = "leftovers"
	// downloadPause is longer than any run leaves a layer without the name that it is to have.
	downloadPause = time.Hour
)

// TakeInventory reads the cache in dir, or the default one. It changes nothing, and sees no file that a cache would not make.
func TakeInventory(dir string) (*Inventory, error) {
	v := &Inventory{cache: newCache(dir, nil), files: map[string]fs.FileInfo{}, records: map[string]record{}}
	if v.cache.broken != nil {
		return nil, fmt.Errorf("cannot find the download cache: %w", v.cache.broken)
	}
	for _, folder := range []string{"names", "blobs", "partial"} {
		if err := v.readFolder(folder); err != nil {
			return nil, fmt.Errorf("cannot read the download cache: %w", err)
		}
	}
	unnamed := maps.Clone(v.files)
	for file, r := range v.records {
		if entry, asked := describeRecord(r.Name); asked && v.files[v.cache.path("blobs", r.SHA256)] != nil {
			entry.LastUsed = v.files[file].ModTime().UTC().Truncate(time.Second)
			for _, held := range v.add(entry, v.filesOf(file, Arch(entry.Arch))) {
				delete(unnamed, held)
			}
		}
	}
	slices.SortFunc(v.items, func(a, b item) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Arch, b.Arch), cmp.Compare(a.Source, b.Source))
	})
	if len(unnamed) > 0 {
		v.add(CacheEntry{Kind: leftovers, Name: "unfinished or replaced downloads", LastUsed: v.lastWrite()}, slices.Collect(maps.Keys(unnamed)))
	}
	return v, nil
}

func (v *Inventory) readFolder(folder string) error {
	entries, err := os.ReadDir(v.cache.path(folder, ""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		file := v.cache.path(folder, entry.Name())
		info, gone := entry.Info()
		if gone != nil || !info.Mode().IsRegular() || !isSHA256(entry.Name()) && (folder != "partial" || !strings.HasPrefix(entry.Name(), "new-")) {
			continue
		}
		v.files[file] = info
		if r, ok := readJSON[record](file, folder == "names"); ok && isSHA256(r.SHA256) {
			v.records[file] = r
		}
	}
	return err
}

func readJSON[T record | document](file string, wanted bool) (value T, ok bool) {
	if !wanted {
		return value, false
	}
	data, err := os.ReadFile(file)
	return value, err == nil && json.Unmarshal(data, &value) == nil
}

// lastWrite is when a download last made progress. A blob's own time says only that it was checked.
func (v *Inventory) lastWrite() (last time.Time) {
	if folder, err := os.Stat(v.cache.path("partial", "")); err == nil {
		last = folder.ModTime()
	}
	for _, info := range v.files {
		if strings.HasPrefix(info.Name(), "new-") || v.files[v.cache.path("partial", info.Name())] != nil {
			last = slices.MaxFunc([]time.Time{last, info.ModTime()}, time.Time.Compare)
		}
	}
	return last.UTC().Truncate(time.Second)
}

func (v *Inventory) add(entry CacheEntry, paths []string) []string {
	entry.Size = v.sizeOf(paths)
	v.items = append(v.items, item{entry, paths})
	return paths
}

func (v *Inventory) sizeOf(paths []string) (size int64) {
	for _, file := range paths {
		size += v.files[file].Size()
	}
	return size
}

var (
	imageRecord   = regexp.MustCompile(`^image (\S+) for (\S+) from \w+://([^/]+)`)
	programRecord = regexp.MustCompile(`^(/\S+).* from \w+://([^/]+).*/(v\d[^/]*)/.*(amd64|arm64)`)
)

// describeRecord tells the records of what a run asks for from those of what is made from that.
func describeRecord(name string) (entry CacheEntry, asked bool) {
	if m := imageRecord.FindStringSubmatch(name); m != nil {
		return CacheEntry{Kind: "image", Name: m[1], Arch: m[2], Source: m[3]}, true
	}
	if m := programRecord.FindStringSubmatch(name); m != nil {
		program := path.Base(m[1])
		if m[1] == CNI.Paths()[0] {
			program = string(CNI)
		}
		return CacheEntry{Kind: "program", Name: program + " " + m[3], Arch: m[4], Source: m[2]}, true
	}
	for start, kind := range map[string]string{VIP.Paths()[0]: "program", "VIP image": "image"} {
		if build, is := strings.CutPrefix(name, start+" from sha256:"); is {
			return CacheEntry{Kind: kind, Name: fmt.Sprintf("%s %.12s", vipProgram, build)}, true
		}
	}
	return entry, false
}

// filesOf lists a record, its blob, an image's parts, and all that was made from any of those.
func (v *Inventory) filesOf(file string, arch Arch) []string {
	own := v.records[file]
	digests, held := []string{own.SHA256}, map[string]bool{file: true}
	if !strings.HasPrefix(own.Name, "/") {
		digests = v.imageParts(own.SHA256, arch)
	}
	for other, r := range v.records {
		_, asked := describeRecord(r.Name)
		_, source, _ := strings.Cut(r.Name, " of sha256:")
		// The manifest of an image's zstd layers shares only its config with the original.
		doc, _ := readJSON[document](v.cache.path("blobs", r.SHA256), strings.HasPrefix(r.Name, "manifest "))
		if doc.Config != nil {
			source = doc.Config.Digest.Hex
		}
		if !asked && (r.SHA256 == own.SHA256 || slices.Contains(digests, source)) {
			held[other], held[v.cache.path("blobs", r.SHA256)] = true, true
		}
	}
	for _, digest := range digests {
		held[v.cache.path("blobs", digest)] = true
	}
	maps.DeleteFunc(held, func(file string, _ bool) bool { return v.files[file] == nil })
	return slices.Collect(maps.Keys(held))
}

// imageParts follows indexes down to the architecture's manifest, its config and its layers.
func (v *Inventory) imageParts(digest string, arch Arch) (digests []string) {
	for !slices.Contains(digests, digest) {
		digests = append(digests, digest)
		info := v.files[v.cache.path("blobs", digest)]
		doc, _ := readJSON[document](v.cache.path("blobs", digest), info != nil && info.Size() <= smallLimit)
		if doc.Config != nil {
			for _, part := range append(doc.Layers, *doc.Config) {
				digests = append(digests, part.Digest.Hex)
			}
		} else if child, err := choose(doc.Manifests, arch); err == nil {
			digest = child.Digest.Hex
		}
	}
	return digests
}

// Dir is the folder that holds the cache.
func (v *Inventory) Dir() string { return v.cache.dir }

// Unused gives the entries that no run has used since that time, and the bytes that only they hold.
func (v *Inventory) Unused(since time.Time) (entries []CacheEntry, size int64) {
	entries, paths := v.unused(since)
	return entries, v.sizeOf(paths)
}

func (v *Inventory) unused(since time.Time) (entries []CacheEntry, paths []string) {
	free := maps.Clone(v.files)
	for _, it := range v.items {
		if it.LastUsed.Before(since) || it.Kind == leftovers && time.Since(it.LastUsed) > downloadPause {
			entries = append(entries, it.CacheEntry)
			continue
		}
		for _, file := range it.paths {
			delete(free, file)
		}
	}
	return entries, slices.Collect(maps.Keys(free))
}

// Remove takes away what Unused names. The order does not matter: a run fetches whatever part of an entry is gone.
func (v *Inventory) Remove(since time.Time) error {
	_, paths := v.unused(since)
	for _, file := range paths {
		if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot prune the download cache: %w", err)
		}
	}
	return nil
}
