package adopt

import (
	"strings"
	"testing"
)

const (
	cri            = `[plugins."io.containerd.grpc.v1.cri"`
	runcOfVersion2 = cri + ".containerd.runtimes.runc]\nruntime_type = 'io.containerd.runc.v2'\noptions.SystemdCgroup = true\n"
	runcOfVersion3 = "[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]\nSystemdCgroup = true\n"
)

// version2 runs containerd 1.6 everywhere, with a config that has these settings too.
func version2(settings string) change {
	return containerd("all", "1.6.20", "version = 2\n"+settings+"\n"+runcOfVersion2)
}

func TestContainerdsSettingsCarryOverInTheFormOfVersion3(t *testing.T) {
	respelt := func(old, replacement string) change {
		return containerd("all", "1.6.20", "version = 2\n"+strings.Replace(runcOfVersion2, old, replacement, 1))
	}
	proxied := on("all", func(h *Host) {
		h.Containerd.Unit = []byte("[Service]\nEnvironment=\"HTTPS_PROXY=http://proxy:3128\"\n")
	})
	checkOutcomes(t, five, []outcome{
		{"all defaults of 1.6", containerd("all", "1.6.20", dumped("1.6.20")), has("!containerd"), has("containerd: 1.6.20")},
		{"those under a newer package", containerd("all", "2.3.8", dumped("1.6.20")), has("enable_unprivileged_ports = false", "!pause", "!bin_dir", "!config_path"), has("!must have too")},
		{"Debian's folder of plugins", version2(cri + ".cni]\nbin_dir = '/usr/lib/cni'\nconf_dir = '/etc/cni/net.d'"),
			has("[plugins.'io.containerd.cri.v1.runtime'.cni] bin_dirs = ['/usr/lib/cni']", "!conf_dir"), has("names /usr/lib/cni, which a host that joins later")},
		{"settings of images, pods and streams", version2(cri + "]\nsandbox_image = 'mirror/pause:3.9'\nmax_concurrent_downloads = 9\ndisable_apparmor = true\n" +
			"stream_server_port = '10010'\ncontainerd.snapshotter = 'zfs'"),
			has("images'] max_concurrent_downloads = 9 snapshotter = 'zfs'", "runtime'] disable_apparmor = true", "grpc.v1.cri'] stream_server_port = '10010'", "!pause"), nil},
		{"mirrors in the file", version2(cri + ".registry.mirrors.'docker.io']\nendpoint = ['https://mirror.example.com']"), has("config_path = ''", "https://mirror.example.com"), nil},
		{"a registry's CA", version2(cri + ".registry.configs.hub.tls]\nca_file = '/etc/hub.crt'"), has("config_path = ''"), has("names /etc/hub.crt")},
		{"the usual folder of registries", version2(cri + ".registry]\nconfig_path = '/etc/containerd/certs.d'"), has("!containerd"), nil},
		{"options in small letters", respelt("options.SystemdCgroup", "options.binaryName = '/usr/local/bin/runc'\noptions.systemdCgroup"), has("!containerd"), nil},
		{"a package's runc", respelt("options.", "options.BinaryName = '/usr/bin/runc'\noptions."), has("!BinaryName"), nil},
		{"another program in runc's place", respelt("options.", "options.BinaryName = '/usr/bin/crun'\noptions."), has("BinaryName = '/usr/bin/crun'"), has("names /usr/bin/crun")},
		{"a further runtime on one host", containerd("w2", "2.3.8", "version = 3\n"+runcOfVersion3+strings.Replace(runcOfVersion3, "runc", "nvidia", 1)+"BinaryName = '/usr/bin/nvidia'"),
			has("192.0.2.22 pool: adopted-1", "nvidia.options] BinaryName = '/usr/bin/nvidia' SystemdCgroup = true"), has("!must have too")},
		{"its root", version2("root = '/data/containerd/'\nstate = '/var/run/containerd'"), has("dataDirs: containerd: /data/containerd", "!state"), nil},
		{"imports", version2("imports = ['/etc/containerd/config.toml', '/etc/site/*.toml']"), has("imports = ['/etc/site/*.toml']"), nil},
		{"an import of itself", version2("imports = ['/etc/containerd/config.toml']"), has("!imports"), nil},
		{"a list of tables", version2("[[plugins.'io.containerd.transfer.v1.local'.unpack_config]]\nsnapshotter = 'zfs'"), has("unpack_config]] snapshotter = 'zfs'"), nil},
		{"a proxy that the file names", all(proxied, withFile("proxy: {https: 'http://proxy:3128'}")), has("https: http://proxy:3128"), nil},
		{"Docker beside it", all(proxied, on("w1", func(h *Host) { h.Containerd.Tenants = []string{"Docker"} })), has("containerd: existing: true"), has("also serves Docker")},
	})
}
