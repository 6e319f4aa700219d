package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/atrest"
	"github.com/installer/installer/runtime/internal/pki"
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
func Agree(copies []map[string][]byte) Agreement {
	a := Agreement{Files: map[string][]byte{}}
	for pair := range slices.Chunk(pki.SharedPaths(), 2) {
		var usable []string
		for _, held := range copies {
			first, second := held[render.Kubernetes+pair[0]], held[render.Kubernetes+pair[1]]
			if pki.CheckShared(pair[0], first, second) == nil {
				usable = append(usable, string(first)+"\x00"+string(second))
			}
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
	a.agreeOnEncryption(copies)
	return a
}

func (a *Agreement) agreeOnEncryption(copies []map[string][]byte) {
	var usable []string
	var all [][]byte
	for _, held := range copies {
		if _, err := atrest.Parse(held[render.EncryptionPath]); err == nil {
			usable, all = append(usable, string(held[render.EncryptionPath])), append(all, held[render.EncryptionPath])
		}
	}
	if len(usable) == 0 {
		return
	}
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
