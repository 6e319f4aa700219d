package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/atrest"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// Agreement is what the masters' copies of render.SharedSecrets come to.
type Agreement struct {
	// Files are what every master should hold. One that no master has in a usable form is left out.
	Files map[string][]byte
	// Disputed lists the files of which masters hold different usable copies, none more often than all others.
	Disputed []string
}

// Agree parses each master's copies, and takes of each file the usable copy that most masters hold.
// The key for Secrets also gets every other usable copy's keys, since that master may have written with them.
//
// Two things outweigh a majority. One copy with the key that a rotation brings, or has brought, is enough. And the copies of masters that
// a restore has superseded, which may be from after a rotation that it took back, count only where there is no other.
func Agree(copies, superseded []map[string][]byte, stored record.Keys) Agreement {
	a := Agreement{Files: map[string][]byte{}}
	for pair := range slices.Chunk(pki.SharedPaths(), 2) {
		usable := usablePairs(pair, copies, stored)
		if len(usable) == 0 {
			usable = usablePairs(pair, superseded, stored)
		}
		if len(usable) == 0 {
			continue
		}
		winner, tied := commonest(usable)
		first, second, _ := strings.Cut(winner, "\x00")
		a.Files[render.Kubernetes+pair[0]], a.Files[render.Kubernetes+pair[1]] = []byte(first), []byte(second)
		if tied {
			a.Disputed = append(a.Disputed, render.Kubernetes+pair[0])
		}
	}
	a.agreeOnEncryption(copies, superseded, stored.InUse())
	return a
}

// usablePairs gives each copy of a key and its public half as one string.
func usablePairs(pair []string, copies []map[string][]byte, stored record.Keys) []string {
	var usable, current, rotated []string
	keep := func(list *[]string, files pki.Files) {
		if pki.CheckShared(pair[0], files[pair[0]], files[pair[1]]) == nil {
			*list = append(*list, string(files[pair[0]])+"\x00"+string(files[pair[1]]))
		}
	}
	for _, held := range copies {
		files := pki.Files{pair[0]: held[render.Kubernetes+pair[0]], pair[1]: held[render.Kubernetes+pair[1]]}
		keep(&usable, files)
		if _, held := pki.Arrange(pair[0], files, stored.InUse()); held {
			keep(&current, files)
		}
		if stored.Rotation != nil {
			arranged, _ := pki.Arrange(pair[0], files, *stored.Rotation) // One without the new key gives no files.
			keep(&rotated, arranged)
		}
	}
	return firstWithAny(rotated, current, usable)
}

func firstWithAny[T any](choices ...[]T) []T {
	return choices[max(slices.IndexFunc(choices, func(list []T) bool { return len(list) > 0 }), 0)]
}

func usableEncryption(copies []map[string][]byte) (usable [][]byte) {
	for _, held := range copies {
		if _, err := atrest.Parse(held[render.EncryptionPath]); err == nil {
			usable = append(usable, held[render.EncryptionPath])
		}
	}
	return usable
}

func (a *Agreement) agreeOnEncryption(copies, superseded []map[string][]byte, inUse record.Rotation) {
	own, all := usableEncryption(copies), usableEncryption(slices.Concat(copies, superseded))
	current := lists.Filter(own, func(file []byte) bool { _, held := atrest.Arrange(file, inUse); return held })
	voting := firstWithAny(current, own, all)
	if len(voting) == 0 {
		return
	}
	usable := lists.Map(voting, func(file []byte) string { return string(file) })
	// A tie loses no key, so it is no dispute. It goes to a copy that is still as an install writes it.
	slices.SortStableFunc(usable, func(a, b string) int { return cmp.Compare(edits(a), edits(b)) })
	base, _ := commonest(usable)
	merged, err := atrest.Merge([]byte(base), all...)
	if err != nil {
		merged, a.Disputed = []byte(base), append(a.Disputed, render.EncryptionPath)
	}
	a.Files[render.EncryptionPath] = merged
}

// edits is 0 for a config that differs from the installer's own only in its key.
func edits(config string) int {
	before, after, _ := strings.Cut(string(render.Encryption("KEY").Data), "KEY")
	if strings.HasPrefix(config, before) && strings.HasSuffix(config, after) && strings.Count(config, "\n") == strings.Count(before+after, "\n") {
		return 0
	}
	return 1
}

// commonest gives the first of the most frequent copies, and says whether a different one is as frequent.
func commonest(copies []string) (winner string, tied bool) {
	counts := map[string]int{}
	for _, held := range copies {
		counts[held]++
	}
	winner = slices.MaxFunc(copies, func(a, b string) int { return counts[a] - counts[b] })
	return winner, slices.ContainsFunc(copies, func(held string) bool { return held != winner && counts[held] == counts[winner] })
}
