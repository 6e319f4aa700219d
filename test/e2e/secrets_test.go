package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// secrets returns a telling piece of each of the cluster's secrets, by what it is.
func (l lab) secrets(master string) map[string]string {
	l.t.Helper()
	found := map[string]string{}
	take := func(what, text, pattern string) {
		match := regexp.MustCompile(pattern).FindStringSubmatch(text)
		if match == nil {
			l.failf("cannot find the secret in %s", what)
		}
		found[what] = match[1]
	}
	const pemBody, keyData = `PRIVATE KEY-----\n(\S{40,})`, `client-key-data: "?(\S{100})`
	for name, pattern := range map[string]string{
		"pki/ca.key": pemBody, "pki/front-proxy-ca.key": pemBody, "pki/etcd/ca.key": pemBody, "pki/sa.key": pemBody,
		"admin.conf": keyData, "super-admin.conf": keyData, "pki/encryption.yaml": `secret: "?([^"\s}]{20,})`,
	} {
		take(name, l.sh(master, `cat "$1"`, kubeDir+name), pattern)
	}
	take("the operator's kubeconfig", l.read(stateDir+"/kubeconfig"), keyData)
	take("the operator's SSH key", l.read(".ssh/id_ed25519"), `PRIVATE KEY-----\n\S+\n(\S{40,})`)
	return found
}

func (l lab) workersHoldNoKeys(master string, workers ...string) {
	l.t.Helper()
	telling := append(slices.Collect(maps.Values(l.secrets(master))), "PRIVATE KEY-----", "client-key-data")
	own := regexp.MustCompile(`^(/etc/ssh/ssh_host_\w+_key|/var/lib/kubelet/pki/kubelet(\.key|-client-.*\.pem))$`)
	for _, worker := range workers {
		// grep also fails for the folders that do not exist, so kubelet's own key shows that it ran.
		files := lines(l.feeding(strings.Join(telling, "\n")).trySh(worker,
			`grep -rlIsF -D skip -f - /etc /root /home /tmp /var/tmp /run/installer /var/lib/installer /var/lib/kubelet`).stdout)
		l.mentions("the files with keys on "+worker, strings.Join(files, "\n"), "/var/lib/kubelet/pki/kubelet-client-")
		l.same("files with others' keys on "+worker, slices.DeleteFunc(files, own.MatchString), nil)
	}
}

// logsHoldNoSecret searches what the installer printed and logged, and the hosts' journals, pod logs and audit logs.
func (l lab) logsHoldNoSecret(more map[string]string, hosts ...string) {
	l.t.Helper()
	secrets := l.secrets(hosts[0])
	maps.Copy(secrets, more)
	secrets["a private key"] = "PRIVATE KEY-----"
	logs := map[string]string{"the installer's output": l.printed.String()}
	files, err := filepath.Glob(filepath.Join(l.home, stateDir, "logs/*.log"))
	l.ok(err)
	if len(files) == 0 {
		l.failf("%s/logs holds no log", stateDir)
	}
	for _, file := range files {
		logs[file] = l.read(strings.TrimPrefix(file, l.home))
	}
	for _, host := range hosts {
		// kubelet removes a deleted pod's logs when it likes, which fails a reading that has listed them.
		l.eventually("all logs on "+host+" are read", 2*time.Minute, func(l lab) {
			logs["the logs on "+host] = l.sh(host, `journalctl --no-pager --all -o cat; find /var/log -name '*.log' -type f -exec cat {} +`)
		})
	}
	// Events are named like tokens too, but with a hexadecimal time.
	token, notToken := regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`), regexp.MustCompile(`\.[0-9a-f]+$|^\D+$`)
	for where, text := range logs {
		for what, secret := range secrets {
			if before, _, leaked := strings.Cut(text, secret); leaked {
				l.failf("%s is in %s, after %q", what, where, before[max(0, len(before)-200):])
			}
		}
		l.same("bootstrap tokens in "+where, slices.DeleteFunc(token.FindAllString(text, -1), notToken.MatchString), nil)
	}
}

// secretIsEncrypted returns the value of the Secret that it made.
func (l lab) secretIsEncrypted(masters ...string) string {
	l.t.Helper()
	name, value, encode := unique("secret"), rand.Text(), base64.StdEncoding.EncodeToString
	l.via(masters[0]).feeding(value).kubectl("create", "secret", "generic", name, "--from-file=value=/dev/stdin")
	request := fmt.Sprintf(`{"key":%q}`, encode([]byte("/registry/secrets/default/"+name)))
	stored := decode[struct{ KVs []struct{ Value []byte } }](l, l.etcd(masters[0], "kv/range", request)).KVs
	if len(stored) != 1 || !strings.HasPrefix(string(stored[0].Value), "k8s:enc:") || strings.Contains(string(stored[0].Value), value) {
		l.failf("want one ciphertext in etcd, got %q", stored)
	}
	for i, master := range masters {
		l.equal("the Secret through "+master, l.via(master).get("{.data.value}", "secret", name), encode([]byte(value)))
		l.eventually(master+"'s audit log has the Secret", 30*time.Second, func(l lab) {
			entries := l.sh(master, `grep -F "$1" /var/log/kubernetes/audit.log`, name)
			l.mentions("its entries", entries, `"verb":"get"`, `"resource":"secrets"`)
			if i == 0 {
				l.mentions("its entries", entries, `"verb":"create"`)
			}
		})
	}
	return value
}

func (l lab) kubeconfigIsPrivate() {
	l.t.Helper()
	info, err := os.Stat(filepath.Join(l.home, stateDir, "kubeconfig"))
	l.ok(err)
	l.equal("the kubeconfig's mode", info.Mode().String(), "-rw-------")
	l.mentions("the installer's output", l.printed.String(), stateDir+"/kubeconfig")
}
