package step

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
)

// ErrOtherContent says that a download is not what the cluster knows by its name.
var ErrOtherContent = errors.New("is not what this cluster was given under that name")

// Names lists those of the downloads whose digests a cluster remembers.
func (a Download) Names(release artifacts.Release) (names []string) {
	for _, pkg := range a.Packages {
		names = append(names, release.PackageName(pkg, a.Arch))
	}
	for _, ref := range a.Images {
		names = append(names, artifacts.ImageName(ref, a.Arch))
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// admitDigests refuses other content under a name that the record has, and adds the rest, to be stored with the next save.
func (r *Records) admitDigests(found map[string]string, accepted []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	digests := map[string]string{}
	maps.Copy(digests, r.record.Digests)
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if known := digests[name]; known != "" && known != found[name] && !slices.Contains(accepted, found[name]) {
			faults = append(faults, fmt.Errorf("%s %w\n    it was %s\n    and is %s", name, ErrOtherContent, known, found[name]))
		}
		digests[name] = found[name]
	}
	if len(faults) > 0 {
		return fmt.Errorf("%w\n  put the original into the mirror or bundle, and empty the download cache, which now has this one\n"+
			"  or, if you know why it has changed and trust it, add the new digest to spec.artifacts.acceptDigests", errors.Join(faults...))
	}
	r.record.Digests = digests
	return nil
}
