package registry

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Rename lays out what gives the images of a flat replica their registries' names too. export is the replica as a tar, which
// needs no blobs. The flat names stay, since hosts use them until they have their new files.
func Rename(held Held, export io.Reader) (*Addition, error) {
	// tags has, for each flat repository, the tags of each repository that it becomes.
	tags := map[string]map[string][]string{}
	for _, item := range held.Items {
		from, _, errFrom := flat(item.Ref)
		to, tag, errTo := byRegistry(item.Ref)
		if err := errors.Join(errFrom, errTo); err != nil {
			return nil, err
		}
		if tags[from] == nil {
			tags[from] = map[string][]string{}
		}
		tags[from][to] = append(tags[from][to], tag)
	}
	list, err := json.Marshal(held.Renamed())
	if err != nil {
		return nil, err
	}
	a, entries := &Addition{texts: map[string]string{}, held: list}, tar.NewReader(export)
	for {
		entry, err := entries.Next()
		if err != nil {
			return nil, fmt.Errorf("the replica's files arrived only in part: %w", err)
		}
		if entry.Name == heldFile {
			return a, nil
		}
		// No part of a repository's name starts with an underscore, and each of its folders does.
		from, file, isLink := strings.Cut(strings.TrimPrefix(entry.Name, repositories), "/_")
		if !isLink {
			continue
		}
		link, err := io.ReadAll(entries)
		if err != nil {
			return nil, fmt.Errorf("the replica's files arrived only in part: %w", err)
		}
		for to, own := range tags[from] {
			if belongs(file, own) {
				a.texts[repositories+to+"/_"+file] = string(link)
			}
		}
	}
}

// belongs says whether a file of a flat repository goes to one that has these tags. All that is found by digest does: the list
// does not tell whose the images are that a tag named earlier, and pods may be pinned to them.
func belongs(file string, tags []string) bool {
	rest, isTag := strings.CutPrefix(file, "manifests/tags/")
	tag, _, _ := strings.Cut(rest, "/")
	return !isTag || slices.Contains(tags, tag)
}
