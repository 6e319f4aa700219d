package fleet

import (
	"os"
	"testing"

	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/templates"
)

const adapt = "sh /etc/installer/adapt.sh"

func (s sandbox) adaptsWith(settings string) {
	s.touch("/etc/installer/host.env")
	s.ok(os.WriteFile("/etc/installer/host.env", []byte("OWN_CONTAINERD=yes\n"+settings), 0o644))
	s.ok(os.WriteFile("/etc/installer/adapt.sh", []byte(templates.Text("host/adapt.sh")), 0o644))
}

func (s sandbox) withSELinux() {
	s.touch("/sys/fs/selinux/enforce /tmp/labelled")
	s.program("restorecon", `for path; do [ ! -e "$path" ] || echo "$path"; done >>/tmp/labelled`)
}

func TestFilesAreLabelledUnderTheirOwnNamesWithTheFoldersMadeForThem(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		h := s.install("")
		s.withSELinux()
		s.ok(h.Send(s.Context(), "write", []render.File{{Path: "/etc/kubernetes/pki/ca.crt", Mode: 0o644}, {Path: "/etc/kubernetes/admin.conf", Mode: 0o600}}))
		s.same(s.sh("cat /tmp/labelled; : >/tmp/labelled"), "/etc/kubernetes/pki /etc/kubernetes /etc/kubernetes/pki/ca.crt /etc/kubernetes/admin.conf")

		s.touch("/var/lib/installer/previous/files/usr/local/bin/runc")
		s.ok(h.Change(s.Context(), "update", nil, "run", "/var/lib/installer", "m1", "put-back:/usr/local/bin/runc"))
		s.same(s.sh("cat /tmp/labelled"), "/usr/local/bin/runc")
	})
}

func TestAMovedFolderIsLabelledLikeTheUsualOneUntilTheHostLeaves(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		const list, theirs = "/etc/selinux/targeted/contexts/files/file_contexts.subs", "/srv/www /var/www /data/etcd /var/lib/theirs"
		s.withSELinux()
		s.touch(list)
		s.sh(`echo SELINUXTYPE=targeted >/etc/selinux/config; printf '%s %s\n' ` + theirs + " >" + list)
		s.adaptsWith("PROGRAMS=/usr/local/bin/kubelet DATA_DIRS='/var/lib/kubelet=kubelet /data/images=containerd /data/etcd=etcd'")
		s.same(s.sh(adapt+"; "+adapt+"; cat "+list), theirs+" /data/images /var/lib/containerd")
		s.same(s.sh("sort -u /tmp/labelled"), "/data/images /etc/installer")
		s.same(s.sh(adapt+" undo; "+adapt+" undo; cat "+list), theirs)
	})
}

func TestOnlyTheManagerThatRunsIsToldOfThePodsLinksAndOnlyOnce(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.program("systemctl", `case $1 in is-active) [ "$3" = NetworkManager ] ;; *) echo "$*" >>/tmp/told ;; esac`)
		s.program("udevadm", `echo "udevadm $*" >>/tmp/told`)
		s.adaptsWith("FLANNEL=vxlan")
		s.sh("mkdir -p /sys/class/net/eth0/device /sys/class/net/flannel.1; ln -s ../virtio_net /sys/class/net/eth0/device/driver")
		s.same(s.sh(adapt+"; "+adapt+"; cat /tmp/told; rm /tmp/told; find /run -type f"), "reload --no-block NetworkManager /run/NetworkManager/conf.d/90-installer.conf")

		s.same(s.sh("ln -sfn ../vmxnet3 /sys/class/net/eth0/device/driver; "+adapt+"; cat /tmp/told; tail -n 1 /run/systemd/network/*.link"),
			"udevadm control --reload udevadm trigger --action=add /sys/class/net/flannel.1 TransmitChecksumOffload=no")
		s.same(s.sh(adapt+" undo; find /run -type f"), "")
	})
}

func TestTheAppArmorProfileIsContainerdsOwnWithTheStackedPeer(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.sh(`mount -t tmpfs blank /proc/sys/kernel; touch /proc/sys/kernel/apparmor_restrict_unprivileged_unconfined`)
		s.touch("/sys/kernel/security/apparmor/profiles")
		s.adaptsWith("")
		s.program("systemctl", `[ "$3" = containerd ]`)
		s.program("ctr", `printf '\nprofile installer-draft {\n  signal peer=installer-draft,\n}\n' >/tmp/draft; apparmor_parser -Kr /tmp/draft`)
		s.sh(`mount -t tmpfs blank /sbin; printf '#!/bin/sh\ncat\n' >/sbin/apparmor_parser; chmod +x /sbin/apparmor_parser`)
		const name = "cri-containerd.apparmor.d"
		s.same(s.sh(adapt+"; ls /etc/installer"), "profile "+name+" { signal peer="+name+", signal (send,receive) peer="+name+"//&unconfined, "+
			"ptrace (trace,tracedby,read,readby) peer="+name+"//&unconfined, } adapt.sh host.env")

		s.program("ctr", "exit 1")
		s.same(s.sh(adapt), "cannot load the AppArmor profile "+name+", so containerd's own applies")

		s.sh(`mkdir -p /etc/apparmor.d; echo "profile ` + name + ` flags=(attach_disconnected) {}" >/etc/apparmor.d/stricter`)
		s.same(s.sh(adapt), "")
	})
}
