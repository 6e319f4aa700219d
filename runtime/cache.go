package runtime

import (
	"time"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
)

// Cache is the download cache, or a part of it. Size counts the files that entries share once.
type Cache struct {
	Dir     string       `json:"dir"`
	Size    int64        `json:"size"`
	Entries []CacheEntry `json:"entries"`
}

// CacheEntry is a program, an image, or the leftovers of downloads, with all that was made from it.
type CacheEntry struct {
	Kind     string    `json:"kind"`
	Name     string    `json:"name"`
	Arch     string    `json:"arch,omitempty"`
	Source   string    `json:"source,omitempty"`
	Size     int64     `json:"size"`
	LastUsed time.Time `json:"lastUsed"`
}

// PruneCache removes the downloads that no run has used since that time, and gives them. With DryRun it only gives them,
// so a time to come lists the whole cache.
func PruneCache(since time.Time, o Options) (*Cache, error) {
	held, err := artifacts.TakeInventory(o.CacheDir)
	if err != nil {
		return nil, err
	}
	entries, size := held.Unused(since)
	if !o.DryRun {
		err = held.Remove(since)
	}
	return &Cache{held.Dir(), size, listed(lists.Map(entries, func(e artifacts.CacheEntry) CacheEntry { return CacheEntry(e) }))}, err
}
