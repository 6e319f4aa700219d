package registry

import (
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Prefix is where a replica keeps one registry's repositories. Its first part sets them apart from those of a flat replica,
// whose paths often start with a registry's name: harbor.example.com/docker.io/library/nginx is not Docker Hub's.
func Prefix(registry string) string {
	// A repository's name has no colon, bracket or capital, and a host's name has no underscore.
	if address, port, isIPv6 := strings.Cut(strings.TrimPrefix(registry, "["), "]"); isIPv6 {
		registry = "ipv6_" + strings.ReplaceAll(address, ":", "x") + port
	}
	return "by-registry/" + strings.ToLower(strings.ReplaceAll(registry, ":", "__"))
}

// OfFolder is the reverse of Prefix, for the last part of that path.
func OfFolder(name string) string {
	host, port, hasPort := strings.Cut(name, "__")
	if address, isIPv6 := strings.CutPrefix(host, "ipv6_"); isIPv6 {
		host = "[" + strings.ReplaceAll(address, "x", ":") + "]"
	}
	if hasPort {
		return host + ":" + port
	}
	return host
}

// Registries lists those that the items come from, as images name them.
func Registries(items []Item) (names []string) {
	for _, item := range items {
		if named, err := reference.ParseDockerRef(item.Ref); err == nil {
			names = append(names, reference.Domain(named))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A layout gives an image's repository and tag in a registry. The tag is empty for a digest.
type layout func(ref string) (repository, tag string, err error)

// flat leaves out the image's registry, as the mirror of one registry does.
func flat(ref string) (repository, tag string, err error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return "", "", err
	}
	if tagged, ok := named.(reference.Tagged); ok {
		tag = tagged.Tag()
	}
	return reference.Path(named), tag, nil
}

func byRegistry(ref string) (repository, tag string, err error) {
	if repository, tag, err = flat(ref); err != nil {
		return "", "", err
	}
	registry, _, _ := strings.Cut(ref, "/") // A ref is normalized.
	repository = Prefix(registry) + "/" + repository
	if len(repository) > reference.RepositoryNameTotalLengthMax {
		return "", "", fmt.Errorf("%s is too long for the local registry, where its name would have %d characters and may have %d\n  give it a shorter name",
			ref, len(repository), reference.RepositoryNameTotalLengthMax)
	}
	return repository, tag, nil
}

// CheckNames refuses two images that would be one in a mirror, which knows them without their registry's name.
func CheckNames(items []Item) error { return checkNames(items, flat) }

func checkNames(items []Item, place layout) error {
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
