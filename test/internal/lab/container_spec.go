package lab

import (
	"fmt"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// capabilities leaves out those that only act on the machine: modules, the clock, raw I/O and resource limits.
func capabilities() (all []string) {
	for _, name := range []string{
		"CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "SETFCAP", "LINUX_IMMUTABLE", "MKNOD", "LEASE",
		"KILL", "SETUID", "SETGID", "SETPCAP", "IPC_LOCK", "IPC_OWNER", "AUDIT_WRITE", "SYSLOG", "BPF", "PERFMON",
		"NET_ADMIN", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_RAW",
		"SYS_ADMIN", "SYS_BOOT", "SYS_CHROOT", "SYS_NICE", "SYS_PTRACE", "SYS_TTY_CONFIG",
	} {
		all = append(all, "CAP_"+name)
	}
	return all
}

func (c container) spec() specs.Spec {
	mount := func(kind, destination string, options ...string) specs.Mount {
		return specs.Mount{Type: kind, Source: kind, Destination: destination, Options: options}
	}
	caps := capabilities()
	return specs.Spec{
		Version:  "1.0.2",
		Hostname: c.host.String(),
		Root:     &specs.Root{Path: c.path("disk", "root")},
		Process: &specs.Process{
			Cwd:          "/",
			Args:         []string{"/bin/sh", "-c", embedded("container.sh"), "boot", c.host.productUUID(), c.firstProcess()},
			Env:          []string{"container=lab", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
			Capabilities: &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps},
		},
		Mounts: append([]specs.Mount{
			mount("overlay", "/usr", fmt.Sprintf("lowerdir=%s/usr", c.site.Cache.RootFS(c.image)),
				"upperdir="+c.path("disk", "usr"), "workdir="+c.path("disk", "work"), "index=off"),
			mount("proc", "/proc"),
			mount("sysfs", "/sys", "ro"),
			mount("cgroup", "/sys/fs/cgroup", "rw"),
			mount("tmpfs", "/run", "mode=755"),
			mount("tmpfs", "/dev", "mode=755"),
			mount("tmpfs", "/dev/shm"),
			mount("devpts", "/dev/pts", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
			// kubelet watches it for out-of-memory kills.
			{Type: "bind", Source: "/dev/kmsg", Destination: "/dev/kmsg", Options: []string{"bind", "ro"}},
		}, c.sharedMounts()...),
		Linux: &specs.Linux{
			// A relative path keeps the host within the limits that the lab itself runs under.
			CgroupsPath: c.id(),
			Resources:   &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}},
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
				{Type: specs.MountNamespace}, {Type: specs.CgroupNamespace},
				{Type: specs.NetworkNamespace, Path: c.site.namespaceOf(c.host).path()},
			},
			// Capabilities that a host needs would also allow these.
			Seccomp: &specs.LinuxSeccomp{
				DefaultAction: specs.ActAllow,
				Flags:         []specs.LinuxSeccompFlag{specs.LinuxSeccompFlagSpecAllow},
				Syscalls:      []specs.LinuxSyscall{{Names: []string{"swapon", "swapoff", "kexec_load", "kexec_file_load"}, Action: specs.ActErrno}},
			},
		},
	}
}
