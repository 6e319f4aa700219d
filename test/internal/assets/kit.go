package assets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/installer/installer/test/internal/mirror"
	"github.com/installer/installer/test/internal/process"
)

// Kit returns a folder with what the mirror serves for a release, as someone would gather it to install by hand:
// the programs, containerd.tar and cni.tar (or .tar.gz), an archive of images for each role, and images.txt, which names them.
// Archives and layers are compressed as they are published, or not at all.
func (c *Cache) Kit(ctx context.Context, v Version, uncompressed bool) (string, error) {
	if err := c.Prepare(ctx, Wants{Kubernetes: []Version{v}}); err != nil {
		return "", err
	}
	key := strings.Join([]string{"kit", v.number(), containerdVersion, runcVersion, cniVersion, flannelVersion}, "-")
	place, suffix := os.Link, ".tar.gz"
	if uncompressed {
		key, place, suffix = key+"-uncompressed", gunzip, ".tar"
	}
	return c.ensure(ctx, key, func(out, scratch string) error {
		k := kit{mirror.Mirror(c.Mirror()), out, scratch, place}
		err := errors.Join(k.add("runc", runcRelease(runcVersion), os.Link),
			k.add("containerd"+suffix, containerdRelease(containerdVersion), place), k.add("cni"+suffix, cniRelease(), place))
		for _, name := range hostPrograms() {
			err = errors.Join(err, k.add(name, kubernetesRelease(v, name), os.Link))
		}
		if err != nil {
			return err
		}
		all, err := c.imageList(ctx, v)
		if err != nil {
			return err
		}
		all = append(all, "ghcr.io/flannel-io/flannel:v"+flannelVersion)
		return errors.Join(k.saveImages(ctx, "master", all), k.saveImages(ctx, "worker", slices.DeleteFunc(slices.Clone(all), forMastersOnly)),
			os.WriteFile(out+"/images.txt", []byte(strings.Join(all, "\n")+"\n"), 0o644))
	})
}

func forMastersOnly(reference string) bool {
	name, _, _ := strings.Cut(path.Base(reference), ":")
	return slices.Contains([]string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}, name)
}

type kit struct {
	mirror       mirror.Mirror
	out, scratch string
	placeLayer   func(from, to string) error
}

func (k kit) add(name string, r release, place func(from, to string) error) error {
	file, err := k.mirror.File(r.file)
	if err != nil {
		return err
	}
	return place(file, filepath.Join(k.out, name))
}

// saveImages writes the format of `docker save`. A layer that images share is there once.
func (k kit) saveImages(ctx context.Context, role string, references []string) error {
	type entry struct {
		Config           string
		RepoTags, Layers []string
	}
	var entries []entry
	names := []string{"manifest.json"}
	include := func(blob string, place func(from, to string) error) (name string, err error) {
		name = filepath.Base(blob)
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		if to := filepath.Join(k.scratch, name); !exists(to) {
			err = place(blob, to)
		}
		return name, err
	}
	for _, reference := range references {
		config, layers, err := k.mirror.Image(reference)
		if err != nil {
			return err
		}
		e := entry{RepoTags: []string{reference}, Layers: make([]string, len(layers))}
		if e.Config, err = include(config, os.Link); err != nil {
			return err
		}
		for i, layer := range layers {
			if e.Layers[i], err = include(layer, k.placeLayer); err != nil {
				return err
			}
		}
		entries = append(entries, e)
	}
	manifest, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	if err := os.WriteFile(k.scratch+"/manifest.json", manifest, 0o644); err != nil {
		return err
	}
	return process.Run(ctx, "tar", append([]string{"-cf", fmt.Sprintf("%s/%s-images.tar", k.out, role), "-C", k.scratch}, names...)...)
}

func gunzip(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	content, err := gzip.NewReader(source)
	if err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, content)
	return errors.Join(err, target.Close())
}
