package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

func (l lab) kubeadmAcceptsRenderedConfigs() {
	kubeadm := l.lab("path", "kubeadm", "--kubernetes", l.kubernetes)
	l.installer(done, "render", "--out", "rendered")
	var all string
	config := regexp.MustCompile(`(?m)^apiVersion: "?kubeadm\.k8s\.io/`)
	l.ok(fs.WalkDir(os.DirFS(l.home), "rendered", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && config.MatchString(l.read(path)) {
			all += l.read(path)
			l.lab(operator(kubeadm, "config", "validate", "--config", path)...)
		}
		return err
	}))
	l.mentions("the rendered configs", all, "kind: InitConfiguration", "kind: ClusterConfiguration", "kind: JoinConfiguration")
	l.blank("m1")
}

func (l lab) kubeadmAcceptsCertificates(master string) {
	type certificate struct {
		Name                       string
		ResidualTime               int64
		Missing, ExternallyManaged bool
	}
	report := decode[struct{ Certificates, CertificateAuthorities []certificate }](l, l.sh(master, "kubeadm certs check-expiration -o json"))
	var names []string
	for _, c := range slices.Concat(report.Certificates, report.CertificateAuthorities) {
		if names = append(names, c.Name); c.Missing || c.ExternallyManaged || c.ResidualTime < 30*24*60*60 {
			l.failf("kubeadm reports %+v", c)
		}
	}
	l.same("certificates that kubeadm does not list", without([]string{"admin.conf", "apiserver", "etcd-peer", "ca", "etcd-ca"}, names...), nil)
}

func (l lab) kubeadmPlansUpgrade() {
	plan := l.sh("m2", `kubeadm upgrade plan "$1" --ignore-preflight-errors=SystemVerification 2>&1`, l.kubernetes)
	l.mentions("the plan", plan, "Cluster version", strings.TrimPrefix(l.kubernetes, "v"))
}

// kubeadmJoinsMaster prepares a bare host as a user would by hand. The installer never touches it.
func (l lab) kubeadmJoinsMaster(host string, masters []string) {
	l.installContainerd(host, l.sh("m1", "cat /etc/containerd/config.toml"))
	for _, registry := range []string{"registry.k8s.io", "ghcr.io"} {
		l.put(host, "/etc/containerd/certs.d/"+registry+"/hosts.toml", "644",
			`server = "http://`+gateway+`:5000/v2/`+registry+"\"\noverride_path = true\n")
	}
	for _, program := range []string{"kubeadm", "kubelet", "kubectl"} {
		l.download(host, "dl.k8s.io/release/"+l.kubernetes+"/bin/linux/amd64/"+program, "/usr/local/bin/"+program)
	}
	l.put(host, "/etc/systemd/system/kubelet.service", "644", `[Unit]
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
  --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=1
`)
	files := l.sh("m1", `cd /etc/kubernetes
		tar -cf /run/for-a-master.tar pki/ca.crt pki/ca.key pki/front-proxy-ca.crt pki/front-proxy-ca.key pki/etcd/ca.crt pki/etcd/ca.key \
			pki/sa.key pki/sa.pub pki/encryption.yaml audit-policy.yaml
		base64 /run/for-a-master.tar && rm /run/for-a-master.tar`)
	l.feeding(files).sh(host, `mkdir -p /etc/kubernetes
		base64 -d | tar -xf - -C /etc/kubernetes
		echo "$1 $2" >>/etc/hosts
		echo 1 >/proc/sys/net/ipv4/ip_forward
		systemctl daemon-reload`, l.ip("m1"), apiName)

	l.kubectl("create", "secret", "generic", "older", "--from-literal=value=abc")
	join := l.sh("m1", "kubeadm token create --ttl 10m --print-join-command")
	l.sh(host, join+" --control-plane --ignore-preflight-errors=SystemVerification")
	l.eventually(host+" votes, and its own API server decrypts a Secret", 2*time.Minute, func(l lab) {
		l.voters(append(slices.Clone(masters), host)...)
		l.equal("the Secret", l.get("{.data.value}", "secret", "older", "--server", "https://"+l.ip(host)+":6443"), "YWJj")
		l.mentions("the Node's labels", l.get("{.metadata.labels}", "node", host), "node-role.kubernetes.io/control-plane")
	})
}

// download fetches a program or an archive from the lab's mirror. The pattern is its official address, with * for versions.
func (l lab) download(host, pattern, target string) {
	l.t.Helper()
	// The mirror has no index, but its shelves lie beside the one that holds kubeadm.
	shelf, _, _ := strings.Cut(l.lab("path", "kubeadm", "--kubernetes", l.kubernetes), "/files/dl.k8s.io/")
	found, err := filepath.Glob(filepath.Join(filepath.Dir(shelf), "*/files", pattern))
	l.ok(err)
	if len(found) == 0 {
		l.failf("no shelf beside %s has %s", shelf, pattern)
	}
	_, address, _ := strings.Cut(strings.TrimPrefix(found[len(found)-1], filepath.Dir(shelf)), "/files/")
	l.sh(host, `curl -fsS -o "$2" "$1"; chmod 755 "$2"`, "http://"+gateway+":8080/"+address, target)
}

// installContainerd gives a host a running containerd that is not the installer's.
func (l lab) installContainerd(host, config string) {
	l.t.Helper()
	l.download(host, "github.com/containerd/containerd/releases/download/*/containerd-*.tar.gz", "/root/containerd.tar.gz")
	l.download(host, "github.com/opencontainers/runc/releases/download/*/runc.amd64", "/usr/local/bin/runc")
	l.put(host, "/etc/containerd/config.toml", "644", config+"\n")
	l.put(host, "/etc/systemd/system/containerd.service", "644", `[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Delegate=yes
KillMode=process
TasksMax=infinity
[Install]
WantedBy=multi-user.target
`)
	l.sh(host, "tar -xzf /root/containerd.tar.gz -C /usr/local; rm /root/containerd.tar.gz; systemctl enable --now containerd")
}
