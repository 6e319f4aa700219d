package lab

import (
	"errors"
	"fmt"
	"os"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// sshdBootsAtOnce keeps the polling of hundreds of booting hosts from taking the CPU that they boot with.
const sshdBootsAtOnce = 12

func (c container) firstProcess() string {
	if c.sshdOnly {
		return "sshd"
	}
	return "systemd"
}

// shared lists the folders besides /usr that are overlays on the cache. A host with no containerd needs no copy of them.
func (c container) shared() []string {
	if c.sshdOnly {
		return []string{"etc", "var"}
	}
	return nil
}

// makeSharedLayers turns what was written to the shared folders into their overlays' upper layers.
func (c container) makeSharedLayers() (err error) {
	for _, dir := range c.shared() {
		written := c.path("disk", "root", dir)
		err = errors.Join(err, os.MkdirAll(written, 0o755), os.Rename(written, c.path("disk", dir)),
			os.Mkdir(written, 0o755), os.Mkdir(c.path("disk", "work-"+dir), 0o755))
	}
	return err
}

func (c container) sharedMounts() (mounts []specs.Mount) {
	for _, dir := range c.shared() {
		mounts = append(mounts, specs.Mount{Type: "overlay", Source: "overlay", Destination: "/" + dir, Options: []string{
			"lowerdir=" + c.site.Cache.RootFS(c.image) + "/" + dir, "upperdir=" + c.path("disk", dir),
			"workdir=" + c.path("disk", "work-"+dir), "index=off",
		}})
	}
	return mounts
}

// neighbours returns the `ip -batch` commands that tell a host the MAC of every other on eth0.
// All namespaces share one table of learnt neighbours, by default of 1,024, and permanent entries do not count towards it.
func (l Layout) neighbours(h Host) []string {
	const entry = "neighbour add %s lladdr %s dev eth0 nud permanent"
	lines := []string{fmt.Sprintf(entry, gateway, gatewayMAC)}
	for _, other := range l.hosts() {
		if other != h {
			lines = append(lines, fmt.Sprintf(entry, other.IP(), l.nics(other)[0].mac))
		}
	}
	return lines
}
