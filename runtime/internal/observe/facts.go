package observe

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/format"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// parseFacts reads what probe.sh printed. An answer that is cut short is an error, never a host with less on it.
func parseFacts(out []byte) (*snapshot.Facts, error) {
	text, complete := strings.CutSuffix("\n"+remote.Clean(string(out)), "\nend\n")
	if !complete {
		return nil, errors.New("the probe's answer was cut short")
	}
	f := &snapshot.Facts{Stamps: map[string]string{}, Paths: map[string]snapshot.PathKind{}, Sums: map[string]string{}, Made: map[string]string{}}
	etcdFlags := map[string]string{}
	mtus := map[string]int{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		// Padding lets each case index freely.
		words := append(strings.Fields(value), "", "", "", "")
		switch key {
		case "system":
			f.Hostname, f.Arch = strings.ToLower(words[0]), goArch(words[1])
		case "machine-id":
			f.MachineID = words[0]
		case "product-uuid":
			f.ProductUUID = words[0]
		case "address":
			ip, _, _ := strings.Cut(words[3], "/")
			if addr, err := netip.ParseAddr(ip); err == nil && !slices.Contains(words, "temporary") && !slices.Contains(words, "dadfailed") {
				subnet, _ := netip.ParsePrefix(words[3]) // A point-to-point address has none.
				f.Addresses = append(f.Addresses, snapshot.Address{IP: addr, Subnet: subnet.Masked(), Interface: words[1]})
			}
		case "link":
			name, _, _ := strings.Cut(strings.TrimSuffix(words[1], ":"), "@")
			mtus[name], _ = strconv.Atoi(words[slices.Index(words, "mtu")+1])
		case "size":
			f.CPUs, _ = strconv.Atoi(words[0]) // Without a size, nothing is reserved.
			f.MemoryMiB, _ = strconv.Atoi(words[1])
		case "renewal-failed":
			f.RenewalFailed = true
		case "registry-folder":
			f.Stored = append(f.Stored, registry.OfFolder(words[0]))
		case "zstd":
			f.Zstd = true
		case "swap":
			f.Swap = true
		case "resolver":
			f.Resolver = words[0]
		case "unit":
			noteUnit(f, words[0], words[1])
		case "wrong-sysctl":
			f.WrongSysctls = append(f.WrongSysctls, value)
		case "trait":
			f.Traits.NFTablesOnly = f.Traits.NFTablesOnly || value == "nftables-only"
			f.Traits.Confines = f.Traits.Confines || value == "confines"
			f.Traits.ConfinesMount = f.Traits.ConfinesMount || value == "confines-mount"
		case "lacks-queue":
			f.LacksQueue = true
		case "enforcer-ran":
			f.EnforcerRan = true
		case "cni-config":
			f.CNIConfigs = append(f.CNIConfigs, value)
		case "etcd-flag":
			flag, setting, _ := strings.Cut(words[1], "=")
			etcdFlags[flag] = setting
		case "changed-since-adoption":
			f.ChangedSinceAdoption = append(f.ChangedSinceAdoption, value)
		case "made":
			f.Made[words[1]] = words[0]
		case "firewall":
			noteFirewall(&f.Firewall, words)
		case "backup":
			noteBackups(&f.Backups, words)
		case "stamp":
			name, stamp, _ := strings.Cut(value, ":")
			f.Stamps[path.Base(name)] = stamp
		case "etcd-data":
			f.EtcdData = true
		case "etcd":
			f.EtcdTag = artifacts.Tag(words[1])
		case "kube-apiserver":
			f.APIVersion = artifacts.Tag(words[1])
		case "token-header":
			if id := pki.ReadToken(value + ".e30").KeyID; id != "" { // The claims are an empty object.
				f.TokenKeys = append(f.TokenKeys, id)
			}
		case "images-unlisted":
			f.ImagesUnlisted = true
		case "image":
			f.Images = append(f.Images, words[0])
		case "containerd-drop-in":
			noteDropIn(&f.Containerd, value)
		case "sandbox":
			f.Sandbox = strings.Trim(words[2], `"'`)
		case "path":
			f.Paths[words[1]] = snapshot.PathKind(words[0])
		case "broken":
			f.Broken = append(f.Broken, value)
		case "program":
			size, _ := strconv.ParseUint(words[1], 10, 64) // A link that leads nowhere has none.
			if head, _ := base64.StdEncoding.DecodeString(words[2]); !wholeProgram(size, head) {
				f.Broken = append(f.Broken, words[0])
			}
		case "sum":
			f.Sums[words[1]] = words[0]
		default:
			if err := parseBlob(f, key, words[0]); err != nil {
				return nil, err
			}
		}
	}
	f.EtcdSealed = etcdFlags["--initial-cluster-state"] == "existing" && strings.Count(etcdFlags["--initial-cluster"], "=") == 1
	for i, a := range f.Addresses {
		f.Addresses[i].MTU = mtus[a.Interface]
	}
	return f, nil
}

// noteDropIn takes a line of the file's content and its path. It is someone else's, so whatever is in it is no fault.
func noteDropIn(files *snapshot.ContainerdFiles, line string) {
	encoded, path, _ := strings.Cut(line, " ")
	data, _ := base64.StdEncoding.DecodeString(encoded)
	if files.DropIns == nil {
		files.DropIns = map[string]snapshot.Settings{}
	}
	files.DropIns[path] = render.ContainerdSettings(data)
}

func noteUnit(f *snapshot.Facts, unit, state string) {
	switch state {
	case "active":
		f.Active = append(f.Active, unit)
	case "inactive", "failed":
	default:
		f.Unsure = append(f.Unsure, unit)
	}
}

// noteDamage fails only for a record of a newer release, which is whole and must not be replaced.
func noteDamage(f *snapshot.Facts, path string, err error) error {
	if errors.Is(err, format.ErrNewer) {
		return fmt.Errorf("%s: %w", path, err)
	}
	if err != nil {
		f.DamagedRecords = append(f.DamagedRecords, path)
	}
	return nil
}

// parseBlob notes a damaged record as such. Any other file that is damaged counts as missing, and is written anew.
func parseBlob(f *snapshot.Facts, key, encoded string) error {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return fmt.Errorf("the probe's %s: %w", key, err)
	}
	switch key {
	case "host-record":
		f.Record, err = record.Decode[record.Host](data)
		return noteDamage(f, record.HostPath, err)
	case "cluster-record":
		f.ClusterRecord, err = record.Decode[record.Cluster](data)
		return noteDamage(f, record.ClusterPath, err)
	case "registry-held":
		f.Held, err = registry.DecodeHeld(data)
		return err
	case "containerd-config":
		f.Containerd.Sum, f.Containerd.Config = checksum.Of(render.SameLayout(data)), render.ContainerdSettings(data)
	case "ca":
		f.CA, _ = pki.Fingerprint(data)
	case "serving-certificate":
		f.Serving = data
	case "registry-certificate":
		f.RegistryCert = data
	case "vip-masters":
		var masters vip.Masters
		if json.Unmarshal(data, &masters) == nil {
			f.VIPMasters = masters.Addresses
		}
	case "vip":
		if status := new(vip.Status); json.Unmarshal(data, status) == nil {
			f.VIP = status
		}
	}
	return nil
}

func goArch(machine string) string {
	switch machine {
	case "x86_64":
		return "amd64"
	case "aarch64":
		return "arm64"
	}
	return machine
}
