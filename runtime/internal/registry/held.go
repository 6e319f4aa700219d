// Package registry fills registries: the masters' replicas through their storage, and others through their API.
package registry

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/distribution/reference"

	"github.com/installer/installer/runtime/internal/format"
)

const heldFormat = 1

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
	return Held{heldFormat, h.Serial + 1, append(slices.DeleteFunc(slices.Clone(h.Items), replaced), items...)}
}

// place gives an image's repository and tag in a registry that mirrors all others. The tag is empty for a digest.
func place(ref string) (repository, tag string, err error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return "", "", err
	}
	if tagged, ok := named.(reference.Tagged); ok {
		tag = tagged.Tag()
	}
	return reference.Path(named), tag, nil
}

// CheckNames refuses two images that would be one in a mirror, which knows them without their registry's name.
func CheckNames(items []Item) error {
	first := map[string]Item{}
	for _, item := range items {
		repository, tag, err := place(item.Ref)
		if err != nil {
			return err
		}
		other, taken := first[repository+":"+tag]
		if taken && tag != "" && other.Ref != item.Ref && (item.Digest == "" || other.Digest != item.Digest) {
			return fmt.Errorf("%s and %s would both be %s:%s in the registry\n  give one of them another tag, or name it by digest", other.Ref, item.Ref, repository, tag)
		}
		first[repository+":"+tag] = item
	}
	return nil
}
