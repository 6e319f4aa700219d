// Package registry fills registries: the masters' replicas through their storage, and others through their API.
package registry

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/installer/installer/runtime/internal/format"
)

// A list's format is also that of the storage beside it.
const (
	flatFormat = 1
	heldFormat = 2
)

const heldFile = "held.json"

// Item is one platform of an image. Digest is of what Ref names, and empty until the image is fetched.
type Item struct {
	Ref    string `json:"ref"`
	Arch   string `json:"arch"`
	Digest string `json:"digest"`
}

// Held lists a replica's images. It is written after them, and only onto a replica with the highest Serial,
// so that replica holds all that any other does.
type Held struct {
	Format int    `json:"format"`
	Serial int    `json:"serial"`
	Items  []Item `json:"items"`
}

// DecodeHeld takes a damaged list for an empty one, which has the replica filled again.
func DecodeHeld(data []byte) (Held, error) {
	var held Held
	err := json.Unmarshal(data, &held)
	if newer := format.Check("the registry's list of images", held.Format, heldFormat); newer != nil {
		return Held{}, newer
	}
	if err != nil {
		held = Held{}
	}
	return held, nil
}

// Has says whether the replica holds the item, in any version if the item names none.
func (h Held) Has(item Item) bool {
	return slices.ContainsFunc(h.Items, func(have Item) bool {
		return have.Ref == item.Ref && have.Arch == item.Arch && (item.Digest == "" || have.Digest == item.Digest)
	})
}

// With gives the next list.
func (h Held) With(items []Item) Held {
	replaced := func(old Item) bool {
		return slices.ContainsFunc(items, func(i Item) bool { return i.Ref == old.Ref && (i.Arch == old.Arch || i.Digest != old.Digest) })
	}
	return Held{cmp.Or(h.Format, heldFormat), h.Serial + 1, append(slices.DeleteFunc(slices.Clone(h.Items), replaced), items...)}
}

// Renamed gives the next list of a flat replica, once its images have their registries' names.
func (h Held) Renamed() Held { return Held{heldFormat, h.Serial + 1, h.Items} }

// Flat says that the replica knows its images only without their registry's name.
func (h Held) Flat() bool { return h.Format == flatFormat }

// EmptyFlat is the list to start from for hosts that ask for images without their registry's name.
func EmptyFlat() Held { return Held{Format: flatFormat} }

// CheckNames refuses images that the replica could not name, or not tell apart.
func (h Held) CheckNames() error { return checkNames(h.Items, h.layout()) }

func (h Held) layout() layout {
	if h.Flat() {
		return flat
	}
	return byRegistry
}
