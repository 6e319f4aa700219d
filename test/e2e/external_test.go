package e2e

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	etcdHost   = "s2"
	etcdClient = kubeDir + "pki/external-etcd/"
	etcdPrefix = "/lab/"
)

// keyPair is a certificate of the external etcd's own PKI.
type keyPair struct {
	cert, key string
	parsed    *x509.Certificate
	signer    *ecdsa.PrivateKey
}

// etcdPair makes a CA if by is nil.
func (l lab) etcdPair(name string, by *keyPair) *keyPair {
	l.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.ok(err)
	pair := &keyPair{signer: key, parsed: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		IsCA: by == nil, BasicConstraintsValid: true, IPAddresses: []net.IP{net.ParseIP(l.ip(etcdHost))},
	}}
	by = cmp.Or(by, pair)
	der, err := x509.CreateCertificate(rand.Reader, pair.parsed, by.parsed, key.Public(), by.signer)
	l.ok(err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	l.ok(err)
	pair.cert = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	pair.key = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))
	return pair
}

// etcdFiles writes the files that the Clusterfile names.
func (l lab) etcdFiles(cas string, client *keyPair) {
	l.t.Helper()
	l.write("etcd-ca.crt", cas)
	l.write("etcd.crt", client.cert)
	l.write("etcd.key", client.key)
}

// unpackEtcd takes the program out of the image that the lab's mirror has for the cluster.
func (l lab) unpackEtcd() {
	l.t.Helper()
	images := lines(l.installer(done, "images").stdout)
	i := slices.IndexFunc(images, func(ref string) bool { return strings.HasPrefix(ref, "registry.k8s.io/etcd:") })
	_, mirror, _ := strings.Cut(l.read("Clusterfile"), "registry.k8s.io: ")
	if i < 0 || mirror == "" {
		l.failf("no image of etcd, or no mirror for it: %v", images)
	}
	repository := strings.TrimSuffix(lines(mirror)[0], "/registry.k8s.io") + "/v2/registry.k8s.io/etcd/"
	type manifest struct{ Manifests, Layers []struct{ Digest string } }
	get := func(name string) manifest {
		return decode[manifest](l, l.sh(etcdHost, `curl -fsS "$1"`, repository+"manifests/"+name))
	}
	_, tag, _ := strings.Cut(images[i], ":")
	for _, layer := range get(get(tag).Manifests[0].Digest).Layers {
		l.sh(etcdHost, `mkdir -p /srv/etcd/image; curl -fsS "$1" | tar -xzf - -C /srv/etcd/image`, repository+"blobs/"+layer.Digest)
	}
}

// startEtcd starts or restarts the external etcd, which takes the clients of these CAs.
func (l lab) startEtcd(cas string, server *keyPair) {
	l.t.Helper()
	for name, text := range map[string]string{"ca.crt": cas, "server.crt": server.cert, "server.key": server.key} {
		l.put(etcdHost, "/srv/etcd/"+name, "600", text)
	}
	l.sh(etcdHost, `systemctl kill --signal KILL external-etcd 2>/dev/null || true
		systemctl stop external-etcd 2>/dev/null || true
		systemd-run --collect --unit external-etcd --working-directory /srv/etcd /srv/etcd/image/usr/local/bin/etcd \
			--data-dir data --listen-client-urls "$1" --advertise-client-urls "$1" \
			--client-cert-auth --trusted-ca-file ca.crt --cert-file server.crt --key-file server.key`, "https://"+l.ip(etcdHost)+":2379")
	l.eventually("the external etcd answers", time.Minute, func(l lab) { l.etcdKeys("/") })
}

func (l lab) externalEtcd(call, key, more string) string {
	l.t.Helper()
	request := fmt.Sprintf(`{"key": %q%s}`, base64.StdEncoding.EncodeToString([]byte(key)), more)
	return l.sh(etcdHost, `cd /srv/etcd; curl -sS --fail-with-body --http1.1 -m 10 --cacert ca.crt --cert server.crt --key server.key \
		-d "$2" "https://$3:2379/v3/kv/$1"`, call, request, l.ip(etcdHost))
}

// etcdKeys counts the keys under a prefix that ends with a slash.
func (l lab) etcdKeys(prefix string) string {
	l.t.Helper()
	end := base64.StdEncoding.EncodeToString([]byte(strings.TrimSuffix(prefix, "/") + "0"))
	answer := l.externalEtcd("range", prefix, fmt.Sprintf(`, "range_end": %q, "count_only": true`, end))
	return cmp.Or(decode[struct{ Count string }](l, answer).Count, "0")
}

func TestExternalEtcd(t *testing.T) {
	l := up(t, layout{masters: 2, nodes: 1, spares: 2})
	ca, nextCA := l.etcdPair("etcd-ca", nil), l.etcdPair("next-ca", nil)
	client, endpoint, cluster := l.etcdPair("api", ca), "https://"+l.ip(etcdHost)+":2379", []string{"m1", "m2", "n1"}
	l.unpackEtcd()
	l.startEtcd(ca.cert, l.etcdPair("etcd", ca))
	l.etcdFiles(ca.cert, client)
	section := "  etcd:\n    external: {endpoints: ['" + endpoint + "'], caFile: etcd-ca.crt, certFile: etcd.crt, keyFile: etcd.key}\n"
	l.edit("spec:\n", "spec:\n"+section)
	untouched := func(l lab, hosts []string, act func()) {
		before := l.footprint(hosts...)
		act()
		l.same("the hosts afterwards", l.footprint(hosts...), before)
	}
	refuses := func(l lab, hosts []string, parts ...string) (output string) {
		untouched(l, hosts, func() { output = l.installer(refused, "apply", "--yes").output() })
		l.mentions("the refusal", output, parts...)
		return output
	}
	apiServers := func(l lab) []string {
		return []string{l.sh("m2", "pgrep -x kube-apiserver"), l.sh("s1", "pgrep -x kube-apiserver")}
	}

	l.check("an endpoint that one master cannot reach is refused", func(l lab) {
		l.harm(packetsLost, etcdHost, `iptables -A INPUT -s "$1" -p tcp --dport 2379 -j DROP`, l.ip("m2"))
		defer l.sh(etcdHost, "iptables -F INPUT")
		if output := refuses(l, cluster, "m2 ("+l.ip("m2")+"): cannot use etcd at "+endpoint, "does not answer", "[etcd]"); strings.Contains(output, "m1 ("+l.ip("m1")+"): cannot") {
			l.failf("m1 is blamed too")
		}
		l.harm(packetsLost, etcdHost, `iptables -R INPUT 1 -s "$1" -p tcp --dport 2379 -j REJECT --reject-with tcp-reset`, l.ip("m2"))
		l.mentions("the findings", l.installer(failed, "check").stdout, "cannot use etcd at "+endpoint, "refused")
		l.write("ignoring", l.replaced(l.read("Clusterfile"), "    ignore:\n", "    ignore:\n      - etcd\n"))
		l.installer(done, "check", "-f", "ignoring")
	})
	l.check("wrong certificates are refused", func(l lab) {
		defer l.etcdFiles(ca.cert, client)
		l.etcdFiles(ca.cert, l.etcdPair("api", nextCA))
		refuses(l, cluster, "m1 (", endpoint, "rejects the client certificate")
		l.etcdFiles(nextCA.cert, client)
		refuses(l, cluster, "m1 (", endpoint, "unknown authority")
	})
	l.step("another cluster's prefix is refused", func(l lab) {
		l.externalEtcd("put", "/registry/namespaces/default", "")
		refuses(l, cluster, "another cluster's data under /registry/")
		l.blank(cluster...)
		l.write("Clusterfile", l.read("Clusterfile")+
			"---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer: {extraArgs: {etcd-prefix: /lab}}\n")
	})
	l.step("the cluster installs under its own, also after a kill", func(l lab) {
		// As if the external etcd ran on this master too.
		l.put("m1", "/var/lib/etcd/member/wal/0.wal", "600", "theirs")
		l.occupy("m1", "2379")
		l.killAt([]string{"apply"}, after("m1", "claim-etcd"), after("m1", "await-master"))
		l.equal("what the first tries stored", l.etcdKeys(etcdPrefix+"installer/"), "1")
		l.apply()
		l.ready(cluster...)
		l.equal("etcd on m2", l.sh("m2", "ls -d /var/lib/etcd "+kubeDir+"manifests/etcd.yaml 2>/dev/null || true; ctr -n k8s.io images ls -q | grep etcd || true"), "")
		l.equal("the key on the worker", l.sh("n1", "ls "+etcdClient+" 2>/dev/null || true"), "")
		l.equal("the other cluster's keys", l.etcdKeys("/registry/"), "1")
		l.mentions("the status", l.installer(done, "status").stdout, "EXTERNAL ETCD", endpoint)
		l.kubectl("create", "secret", "generic", "kept", "--from-literal", "a=b")
	})
	l.step("a machine without the files joins a master", func(l lab) {
		defer l.etcdFiles(ca.cert, client)
		for _, name := range []string{"etcd-ca.crt", "etcd.crt", "etcd.key"} {
			l.ok(os.Remove(filepath.Join(l.home, name)))
		}
		l.installer(done, "join", "--masters", l.ip("s1"))
		cluster = append(cluster, "s1")
		l.ready(cluster...)
		l.routes([]string{"m1", "m2", "s1"}, "n1")
		l.equal("the Secret through s1", l.via("s1").get("{.data.a}", "secret", "kept"), "Yg==")
		l.installer(done, "recover", "--master", l.ip("s1"), "--key-file", filepath.Join(l.home, ".ssh/id_ed25519"), "--out", "recovered")
		l.mentions("the recovered file", l.read("recovered"), endpoint)
		l.mentions("the output", l.installer(done, "apply", "-f", "recovered", "--dry-run").output(), "the masters' copies are used")
	})
	l.check("a second apply changes nothing", func(l lab) {
		untouched(l, cluster, func() { l.mentions("the output", l.installer(done, "apply").stdout, "Nothing to change") })
	})
	l.check("a running master that cannot reach an endpoint is reported, and stops no apply", func(l lab) {
		l.harm(packetsLost, etcdHost, `iptables -A INPUT -s "$1" -p tcp --syn --dport 2379 -j REJECT --reject-with tcp-reset`, l.ip("m2"))
		defer l.sh(etcdHost, "iptables -F INPUT")
		problem := "m2 (" + l.ip("m2") + "): cannot use etcd at " + endpoint
		l.mentions("the status", l.installer(failed, "status").stdout, problem)
		l.mentions("the output", l.installer(done, "apply", "--dry-run", "--exit-code").output(), "warning: "+problem)
	})
	l.check("the cluster cannot leave its data", func(l lab) {
		defer l.write("Clusterfile", l.read("Clusterfile"))
		l.edit("etcd-prefix: /lab", "etcd-prefix: /moved")
		refuses(l, cluster)
		l.mentions("the findings", l.installer(failed, "check").stdout, "nothing under /moved/")
		l.edit("etcd-prefix: /moved", "etcd-prefix: /lab", section, "")
		refuses(l, cluster, "cannot switch", "spec.etcd.external")
	})
	l.step("the first master is deleted", func(l lab) {
		l.installer(done, "delete", "--masters", "m1", "--yes")
		cluster = cluster[1:]
		l.ready(cluster...)
		l.routes([]string{"m2", "s1"}, "n1")
		l.equal("left on m1", l.sh("m1", "ls -d /etc/kubernetes /etc/installer 2>/dev/null || true; cat /var/lib/etcd/member/wal/0.wal"), "theirs")
		l.mentions("the refusal", l.installer(refused, "delete", "--masters", "m2,s1", "--yes").output(), "last master")
	})
	l.step("a reimaged master is repaired", func(l lab) {
		l.strike("wipe", "m2")
		l.apply()
		l.ready(cluster...)
	})
	l.step("a new CA restarts the API servers, once that is confirmed", func(l lab) {
		before := apiServers(l)
		l.etcdFiles(ca.cert+nextCA.cert, client)
		l.installer(refused, "apply")
		l.installer(done, "apply", "--yes")
		l.same("the API servers that restarted", without(before, apiServers(l)...), before)
	})
	l.step("a renewed certificate revives API servers that etcd turns away, with no restart", func(l lab) {
		before := apiServers(l)
		l.startEtcd(nextCA.cert, l.etcdPair("etcd", nextCA))
		client = l.etcdPair("api", nextCA)
		l.etcdFiles(ca.cert+nextCA.cert, client)
		l.apply()
		l.same("the API servers", apiServers(l), before)
		l.equal("the certificate on s1", l.sh("s1", "cat "+etcdClient+"client.crt"), strings.TrimSpace(client.cert))
		l.eventually("the Secret is back", time.Minute, func(l lab) { l.equal("the Secret", l.get("{.data.a}", "secret", "kept"), "Yg==") })
		l.settled()
		l.logsHoldNoSecret(map[string]string{"etcd's client key": lines(client.key)[2]}, "m2", "s1")
	})
	l.check("reset leaves the data, and no new cluster takes it over", func(l lab) {
		l.mentions("the output", l.installer(done, "reset", "--yes").output(), "external etcd is not touched")
		l.blank(cluster...)
		l.equal("the Secrets in etcd", l.etcdKeys(etcdPrefix+"secrets/default/"), "1")
		refuses(l, cluster, "the data of cluster lab", "under "+etcdPrefix)
	})
}
