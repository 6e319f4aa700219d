package lab

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/installer/installer/test/internal/assets"
)

// ImageChoice is the value of --image: NAME for every host that can run it, and HOST=NAME for one, with commas between.
type ImageChoice string

func (h Host) canRun(image assets.HostImage) bool { return h.kind == vm || !image.VMOnly }

// images returns the image of each host that the choice concerns.
func (l Layout) images() (map[Host]assets.HostImage, error) {
	chosen, common := map[Host]assets.HostImage{}, assets.HostImage{}
	for item := range strings.FieldsFuncSeq(string(l.Images), func(r rune) bool { return r == ',' }) {
		host, name, forOne := strings.Cut(item, "=")
		if !forOne {
			name = item
		}
		image, err := assets.FindImage(name)
		if err != nil {
			return nil, err
		}
		if !forOne {
			if common.Name != "" {
				return nil, fmt.Errorf("--image gives both %s and %s to every host: write HOST=%[2]s", common.Name, name)
			}
			common = image
			continue
		}
		h, err := l.Host(host)
		if err != nil {
			return nil, err
		}
		if _, twice := chosen[h]; twice {
			return nil, fmt.Errorf("--image names %s twice", h)
		}
		if !h.canRun(image) {
			return nil, fmt.Errorf("%s needs a kernel of its own, and %s is a container: use --vms 1 --image v1=%[1]s", name, h)
		}
		chosen[h] = image
	}
	if common.VMOnly && l.VMs == 0 {
		return nil, fmt.Errorf("%s needs a kernel of its own: add --vms 1", common.Name)
	}
	for _, h := range l.hosts() {
		if _, named := chosen[h]; !named && common.Name != "" && h.canRun(common) {
			chosen[h] = common
		}
	}
	return chosen, nil
}

func (l Layout) image(h Host) assets.HostImage {
	chosen, _ := l.images() // Validate has refused a bad choice.
	if image, ok := chosen[h]; ok {
		return image
	}
	return assets.DefaultImage()
}

// PrepareImages makes the disks that the layout's hosts start from, and what only they download.
func (s Site) PrepareImages(ctx context.Context, layout Layout) error {
	for _, h := range layout.hosts() {
		if err := s.Cache.PrepareImage(ctx, layout.image(h), h.kind == vm); err != nil {
			return err
		}
		if err := s.Cache.PrepareMirror(ctx, layout.image(h), layout.Kubernetes); err != nil {
			return err
		}
	}
	return nil
}

func (l Layout) hasARM64() bool {
	return slices.ContainsFunc(l.hosts(), func(h Host) bool { return l.image(h).Arch == assets.ARM64 })
}

// mirror returns the folders that the lab's mirror serves.
func (l *Lab) mirror() string {
	if l.hasARM64() {
		return l.Cache.ARM64Mirror() + string(filepath.ListSeparator) + l.Cache.Mirror()
	}
	return l.Cache.Mirror()
}

// entry returns a worker as the Clusterfile lists it.
func (l Layout) entry(h Host) string {
	if user := l.image(h).User; user != "" {
		return user + "@" + h.IP().String()
	}
	return h.IP().String()
}

// rootKey returns the key that opens root's shell. Where the operator's does not, the lab has one of its own.
func (s Site) rootKey(image assets.HostImage) (key, error) {
	if image.User != "" {
		return keyAt(s.path("root-key"))
	}
	return s.operatorKey()
}

// fitToImage tells a host its addresses, resolver and keys in the way that its image expects.
func (l *Lab) fitToImage(h Host, identity []file) ([]file, error) {
	image := l.image(h)
	put := func(files ...file) {
		for _, f := range files {
			identity = append(slices.DeleteFunc(identity, func(old file) bool { return old.path == f.path }), f)
		}
	}
	if h.kind == vm {
		put(l.networkFiles(h)...)
	}
	if image.Resolved && !l.SSHDOnly {
		put(file{"etc/resolv.conf", "../run/systemd/resolve/stub-resolv.conf", fs.ModeSymlink},
			file{"etc/systemd/resolved.conf.d/lab.conf", "[Resolve]\nDNS=" + gateway + "\n", 0o644})
	}
	if !image.CloudInit {
		return identity, nil
	}
	operator, err := l.operatorKey()
	if err != nil {
		return nil, err
	}
	root, err := l.rootKey(image)
	if err != nil {
		return nil, err
	}
	users := "disable_root: false\n"
	if image.User != "" {
		users = "disable_root: true\nuser: {name: " + image.User + "}\n"
	}
	put(file{"root/.ssh/authorized_keys", root.public(), 0o600},
		file{"var/lib/cloud/seed/nocloud/meta-data", fmt.Sprintf("instance-id: %s\npublic-keys:\n- %s", h, operator.public()), 0o600},
		file{"var/lib/cloud/seed/nocloud/user-data", "#cloud-config\n" + users, 0o600})
	return identity, nil
}
