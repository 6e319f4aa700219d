package fleet

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/templates"
)

// install writes a host's record, and notes where the paths lead now, as an install does.
func (s sandbox) install(paths string) *Host {
	s.neverLapse()
	h, _ := s.newRun()
	s.lock(h, "reset")
	var places []string
	for path := range strings.FieldsSeq(paths + " /etc/installer") {
		places = append(places, "place:"+path)
	}
	s.ok(h.Send(s.Context(), "write", []render.File{
		{Path: "/etc/installer/host.json", Mode: 0o600, Data: []byte("{}")},
		{Path: "/etc/installer/done/system", Mode: 0o600, Data: []byte("yes")},
	}, places...))
	return h
}

// wipe returns what the script tells the operator.
func (s sandbox) wipe(h *Host, args string) string {
	s.Helper()
	var told strings.Builder
	s.ok(h.ChangeTelling(s.Context(), "wipe", nil, &told, strings.Fields("kubelet:/var/lib/kubelet "+args)...))
	return told.String()
}

// touch makes empty files, with their folders.
func (s sandbox) touch(paths string) {
	for path := range strings.FieldsSeq(paths) {
		s.ok(os.MkdirAll(filepath.Dir(path), 0o755))
		s.ok(os.WriteFile(path, nil, 0o644))
	}
}

// leaves lists the files, links and empty folders below the paths.
func (s sandbox) leaves(paths string) string {
	return s.sh("find " + paths + ` -path /etc/alternatives -prune -o \( ! -type d -o -empty \) -print | sort`)
}

func TestAWipeRemovesWhatTheRecordListsAndCanRunAgain(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		h := s.install("")
		s.touch(`/opt/cni/bin/bridge /opt/cni/bin/.bridge.new /opt/cni/bin/theirs /opt/ours/deep/file /opt/target
			/var/lib/etcd/member/wal /var/lib/etcd/.hidden /var/lib/etcd/lost+found/1 /var/lib/etcd-theirs/file /var/lib/kubelet/config`)
		s.ok(os.WriteFile("/etc/installer/prepare.sh", []byte(templates.Text("host/prepare.sh")), 0o755))
		s.sh(`ln -s /opt/target /opt/link; ln -s /var/lib/etcd-theirs /var/lib/etcd/link
			echo "SERVICE_ROUTES=' '" >/etc/installer/host.env
			printf '# BEGIN installer\n192.0.2.11 api\n# END installer\n127.0.0.1 localhost\n' >/etc/hosts`)
		for range 2 {
			s.same(s.wipe(h, `file:/opt/cni/bin/bridge file:/opt/ours/deep/file file:/opt/link file:/opt/absent file:/opt/t*
				contents:/var/lib/etcd contents:/var/lib/kubelet contents:/var/lib/absent
				folder:/opt/cni/bin folder:/opt/ours folder:/opt/ours/deep folder:/var/lib/kubelet`), "")
			s.same(s.leaves("/etc /opt /var"), "/etc/hosts /opt/cni/bin/theirs /opt/target /var/lib/etcd-theirs/file /var/lib/etcd/lost+found/1")
			s.same(s.sh("cat /etc/hosts"), "127.0.0.1 localhost")
		}
	})
}

func TestAWipeFollowsOnlyLinksAndMountsThatTheInstallFound(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.touch("/data/old-link/f /data/old-mount/f /data/new-link/f /data/new-mount/f /data/moved-link/f /data/parent/f")
		s.sh(`mkdir -p /var/old-mount /var/new-mount; mount --bind /data/old-mount /var/old-mount
			ln -s /data/old-link /var/old-link; ln -s /data/old-link /var/moved-link`)
		h := s.install("/var /var/old-link /var/old-mount /var/new-link /var/new-mount /var/moved-link /var/parent")
		s.sh(`mount --bind /data/new-mount /var/new-mount
			for name in new-link moved-link parent; do ln -sfn /data/$name /var/$name; done`)
		s.same(s.wipe(h, `file:/var/parent/f contents:/var/old-link contents:/var/old-mount
			contents:/var/new-link contents:/var/new-mount contents:/var/moved-link`), `
			detour /var/parent/f: /var/parent is a link that was not there at the install
			detour /var/new-link: /var/new-link is a link that was not there at the install
			detour /var/new-mount: /var/new-mount is a mount that was not there at the install
			detour /var/moved-link: /var/moved-link is a link that was not there at the install`)
		s.same(s.leaves("/data"), "/data/moved-link/f /data/new-link/f /data/new-mount/f /data/old-link /data/old-mount /data/parent/f")
	})
}

func TestAWipeUnmountsVolumesAndEntersNoMountPoint(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		h := s.install("")
		s.touch("/data/volume/f /data/disk/f /var/lib/etcd/deep/ours")
		s.sh(`for point in /var/lib/kubelet/pods/1/volume /var/lib/kubelet/plugins/csi; do mkdir -p $point; mount --bind /data/volume $point; done
			mkdir '/var/lib/etcd/deep/a disk'; mount --bind /data/disk '/var/lib/etcd/deep/a disk'`)
		s.same(s.wipe(h, "contents:/var/lib/kubelet contents:/var/lib/etcd"), "kept /var/lib/etcd/deep/a disk: it is a mount point")
		s.same(s.leaves("/data /var"), "/data/disk/f /data/volume/f /var/lib/etcd/deep/a disk/f /var/lib/kubelet")
	})
}

func TestTheRecordOutlastsAWipeThatFailsOrIsToldToKeepIt(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.sh("mkdir -p /data/record; ln -s /data/record /etc/installer")
		h := s.install("")
		const record = "/data/record/done/system /data/record/done/wiping /data/record/host.json /data/record/places"
		s.touch("/opt/folder/file")
		if err := h.Change(s.Context(), "wipe", nil, "kubelet:/var/lib/kubelet", "file:/opt/folder"); err == nil {
			s.Error("a file that could not be removed was no failure")
		}
		s.same(s.leaves("/data"), record)
		s.wipe(h, "record:keep")
		s.same(s.leaves("/data"), record)
		s.wipe(h, "")
		s.same(s.leaves("/data /etc"), "/data/record /etc/installer")
	})
}

func TestAWipeStopsContainerdOnlyIfItIsOurs(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		h := s.install("")
		const stopped = `grep ^stop /tmp/systemctl | grep -ow -e kubelet -e containerd; rm /tmp/systemctl`
		s.wipe(h, "")
		s.same(s.sh(stopped), "kubelet")
		s.wipe(h, "containerd:own")
		s.same(s.sh(stopped), "kubelet containerd")
	})
}

func TestAWipeRemovesOnlyTheClustersLinksAndRules(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		if out, err := exec.Command("sh", "-ec", "ip link add theirs type bridge; nft add table inet theirs").CombinedOutput(); err != nil {
			s.Skipf("it needs ip, nft and bridges: %v: %s", err, out)
		}
		h := s.install("")
		s.sh(`ip link add kube-ipvs0 type bridge; ip link add cni0 type bridge
			nft 'add table ip kube-proxy; add chain inet theirs own; add chain inet theirs KUBE-SERVICES
				add rule inet theirs own jump KUBE-SERVICES; add rule inet theirs own tcp dport 22 accept'`)
		const links = "ip -br link show type bridge | cut -d' ' -f1"
		s.wipe(h, "")
		s.same(s.sh(links), "theirs cni0")
		s.same(s.sh("nft list ruleset"), "table inet theirs { chain own { tcp dport 22 accept } }")
		s.wipe(h, "flannel:yes")
		s.same(s.sh(links), "theirs")
	})
}

func TestAWipeKeepsARealEtcdctlThatHasReplacedTheScript(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.touch("/opt/script/etcdctl /opt/real/etcdctl")
		h := s.install("/opt/script/etcdctl /opt/real/etcdctl")
		s.sh("truncate -s 20M /opt/real/etcdctl")
		s.wipe(h, "file:/opt/script/etcdctl file:/opt/real/etcdctl")
		s.same(s.leaves("/opt"), "/opt/real/etcdctl /opt/script")
	})
}
