package op_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/nacl/secretbox"

	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// storedKeys is what the API holds of the cluster's keys, or has made with them.
type storedKeys struct {
	// RootCA is what a new pod gets, and SystemCA what the system's pods have read. ProxyCA is for aggregated API servers.
	RootCA, SystemCA, ProxyCA string
	// SecretsKey names the key with which the Secrets were last written.
	SecretsKey string
	Admins     []snapshot.Admin
	Users      snapshot.KeyUsers
}

// watched is what the world holds against every state of a rotation, once a test has set it.
type watched struct {
	// AppCA is what a pod has read that is never restarted. OperatorCA is that of the stored kubeconfig, whose first has issued it.
	AppCA, OperatorCA string
	// Unwritable says that a Secret cannot be updated, and that the rewrite does not notice.
	Unwritable bool
}

const pkiDir = render.Kubernetes + "pki/"

// load has a program read its files, as it does when it starts.
func (m *machine) load(programs ...render.Program) {
	loaded, files := map[render.Program]map[string]string{}, maps.Clone(m.Files)
	maps.Copy(loaded, m.Loaded)
	for _, program := range programs {
		loaded[program] = files
	}
	m.Loaded = loaded
}

func firstPEM(text string) string {
	const end = "-----END CERTIFICATE-----\n"
	first, _, _ := strings.Cut(text, end)
	return first + end
}

// accepts says whether the masters trust the CA that signs for this bundle.
func (w *world) accepts(bundle string) bool { return strings.Contains(w.CA, firstPEM(bundle)) }

func (c call) pointSigner() {
	m := c.m
	manifest := strings.ReplaceAll(m.Files[render.ManagerManifest], render.SignerPath, "")
	m.remove(render.SignerPath)
	if m.ca() != firstPEM(m.ca()) {
		manifest += render.SignerPath
		c.place(render.File{Path: render.SignerPath, Data: []byte(firstPEM(m.ca()))})
	}
	m.put(manifest, render.ManagerManifest)
}

// restartKubelet also has it ask for its pods' tokens anew.
func (c call) restartKubelet() {
	c.m.start("kubelet")
	for _, name := range masterNames {
		if api := c.r.host(name); c.r.Watched != nil && c.r.serves(api) && (api == c.m || !c.m.has(render.APIManifest)) {
			c.m.TokenKey = tokenKeys(api)[0]
		}
	}
}

func (s shell) podTokens() string {
	part := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	line := func(uid, key, boundTo string) string {
		return fmt.Sprintf("%s %s.%s\n", uid, part(`{"kid": "`+key+`"}`), part(`{"kubernetes.io": {"namespace": "default", "pod": {"name": "app", "uid": "`+boundTo+`"}}}`))
	}
	// The second has come from a Secret.
	return line("1", s.m.TokenKey, "1") + line("1", "of another cluster", "2")
}

var verdicts sync.Map

// remember spares the same few certificates from being verified thousands of times.
func remember[T any](key string, find func() T) T {
	found, known := verdicts.Load(key)
	if !known {
		found, _ = verdicts.LoadOrStore(key, find())
	}
	return found.(T)
}

// verifies says whether a peer with this bundle accepts a certificate and its chain.
func verifies(bundle, chain string) bool {
	return remember(bundle+"\x00"+chain, func() bool {
		options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
		block, rest := pem.Decode([]byte(chain))
		leaf := must(x509.ParseCertificate(block.Bytes))
		options.Roots.AppendCertsFromPEM([]byte(bundle))
		options.Intermediates.AppendCertsFromPEM(rest)
		options.CurrentTime = leaf.NotAfter
		_, err := leaf.Verify(options)
		return err == nil
	})
}

// tokenKeys gives the ID of the key with which an API server signs, and then those that it accepts.
func tokenKeys(m *machine) []string {
	files := m.Loaded[render.APIServer]
	return remember(files[pkiDir+"sa.key"]+files[pkiDir+"sa.pub"], func() []string {
		shared := pki.Files{}
		for _, name := range pki.SharedPaths() {
			shared[name] = []byte(files[render.Kubernetes+name])
		}
		ids := []string{must(pki.Load(shared, pki.Policy{})).TokenKeyID()}
		for block, rest := pem.Decode(shared["pki/sa.pub"]); block != nil; block, rest = pem.Decode(rest) {
			ids = append(ids, keyID(block.Bytes))
		}
		return ids
	})
}

var keyName = regexp.MustCompile(`name: ([a-z0-9-]+)`)

// secretsKeys names those with which an API server reads Secrets. It writes with the first.
func secretsKeys(m *machine) []string {
	return lists.Map(keyName.FindAllStringSubmatch(m.Loaded[render.APIServer][render.EncryptionPath], -1), func(match []string) string { return match[1] })
}

// embedded gives a field of a kubeconfig, or else what the host would use in its place.
func embedded(kubeconfig, field, otherwise string) string {
	_, rest, found := strings.Cut(kubeconfig, field+": ")
	value, _, _ := strings.Cut(rest, "\n")
	if !found {
		return otherwise
	}
	return string(must(base64.StdEncoding.DecodeString(strings.Trim(value, `"`))))
}

// distrust names each thing that a component holds and a peer would refuse. Where Kubernetes' versions differ in what they read
// again while they run, both the file and what was loaded must do.
func (w *world) distrust(tokensMayEnd bool) (faults []string) {
	need := func(ok bool, who *machine, what string, peer *machine) {
		if !ok {
			faults = append(faults, fmt.Sprintf("%s's %s does not suit %s", who.Hostname, what, peer.Hostname))
		}
	}
	up := lists.Filter(lists.Map(allNames, w.host), func(m *machine) bool { return !m.Off && m.Stamps["started"] != "" })
	for _, master := range lists.Filter(up, func(m *machine) bool { return m.has(render.EtcdManifest) }) {
		api, served := master.Loaded[render.APIServer], master.Files[pkiDir+"apiserver.crt"]
		takes := func(cert string) bool { return verifies(api[caCert], cert) && verifies(master.ca(), cert) }
		for who, bundle := range map[string]string{"the system's pods": w.SystemCA, "a new pod": w.RootCA, "a pod that runs on": w.Watched.AppCA, "the operator": w.Watched.OperatorCA} {
			need(verifies(bundle, served), master, "serving certificate, for "+who+",", master)
		}
		need(takes(firstPEM(w.Watched.OperatorCA)), master, "CA, for the operator's kubeconfig,", master)
		need(verifies(w.ProxyCA, master.Files[pkiDir+"front-proxy-client.crt"]), master, "certificate for aggregated API servers", master)
		need(slices.Contains(secretsKeys(master), w.SecretsKey), master, "key for Secrets", master)
		for program, path := range map[render.Program]string{render.ControllerManager: "controller-manager.conf", render.Scheduler: "scheduler.conf"} {
			config := master.Loaded[program][render.Kubernetes+path]
			need(takes(embedded(config, "client-certificate-data", "")) && verifies(embedded(config, "certificate-authority-data", ""), served), master, path, master)
		}
		signer := master.signer()
		need(signer != "", master, "CA for the controller manager", master)
		for _, peer := range up {
			kubelet := peer.Loaded[render.KubeletProgram]
			// A worker that has only joined has its certificate from the CA of its serving one.
			client := firstPEM(kubelet[render.KubeletCertPath] + kubelet[render.ServingCertPath])
			need(takes(client) && takes(kubelet[render.ServingCertPath]), peer, "kubelet's certificate", master)
			need(verifies(embedded(kubelet[render.KubeletConf], "certificate-authority-data", kubelet[caCert]), served), master, "serving certificate", peer)
			for _, cert := range []string{api[pkiDir+"apiserver-kubelet-client.crt"], master.Files[pkiDir+"apiserver-kubelet-client.crt"], signer} {
				need(cert == "" || verifies(peer.ca(), cert), master, "certificate for kubelets, or its signer,", peer)
			}
			need(!peer.has(render.VIPCAPath) || verifies(peer.Files[render.VIPCAPath], served), master, "serving certificate, for the VIP,", peer)
			need(!master.has(render.RegistryCert) || verifies(peer.ca(), master.Files[render.RegistryCert]), master, "registry", peer)
			need(tokensMayEnd || slices.Contains(tokenKeys(master)[1:], peer.TokenKey), peer, "pods' token", master)
			if !peer.has(render.EtcdManifest) {
				continue
			}
			for _, name := range []string{"etcd/peer.crt", "etcd/server.crt", "apiserver-etcd-client.crt"} {
				trusts := func(program render.Program) bool {
					return verifies(peer.Loaded[program][pkiDir+"etcd/ca.crt"], master.Files[pkiDir+name])
				}
				need(trusts(render.Etcd) && trusts(render.APIServer), master, name, peer)
			}
			need(slices.Contains(tokenKeys(peer)[1:], tokenKeys(master)[0]), master, "key for tokens", peer)
			need(slices.Contains(secretsKeys(peer), secretsKeys(master)[0]), master, "key for Secrets", peer)
		}
	}
	return faults
}

// signer is the CA with which the controller manager signs. It is empty unless that is one certificate with its key.
func (m *machine) signer() string {
	files := m.Loaded[render.ControllerManager]
	cert, key := files[caCert], files[pkiDir+"ca.key"]
	if strings.Contains(files[render.ManagerManifest], render.SignerPath) {
		cert = files[render.SignerPath]
	}
	pairs := remember(cert+key, func() bool { _, err := tls.X509KeyPair([]byte(cert), []byte(key)); return err == nil })
	if !pairs || cert != firstPEM(cert) {
		return ""
	}
	return cert
}

// watch makes the world judge every later state.
func (w *world) watch() *world {
	m1 := w.host("m1")
	w.Watched = &watched{AppCA: m1.ca(), OperatorCA: m1.ca()}
	w.RootCA, w.SystemCA, w.ProxyCA, w.SecretsKey = m1.ca(), m1.ca(), m1.Files[pkiDir+"front-proxy-ca.crt"], secretsKeys(m1)[0]
	for _, m := range w.Hosts {
		m.TokenKey = tokenKeys(m1)[0]
	}
	return w
}

type keyring struct {
	*run
	secrets **gateway.Secrets
}

func (k keyring) Add(kind record.KeyKind) (fresh []string, err error) {
	var own *pki.CA
	if k.inputs != nil && k.inputs.OwnCA != nil {
		own = k.inputs.OwnCA.CA
	}
	*k.secrets, fresh, err = (*k.secrets).WithNew(kind, own, k.ownKey)
	return fresh, err
}

func (k keyring) Follow(stored record.Keys) (_ step.Access, err error) {
	*k.secrets, err = (*k.secrets).Following(stored)
	return k.access(*k.secrets), err
}

func (k keyring) RenewKubeconfig(ctx context.Context, _ record.Cluster) error {
	return k.tell(ctx, func() {
		if k.Watched != nil {
			k.Watched = &watched{k.Watched.AppCA, string((*k.secrets).CACert()), k.Watched.Unwritable}
		}
	})
}

type trust struct{ *run }

func (t trust) PublishCAs(ctx context.Context, _, frontProxy []byte) error {
	return t.tell(ctx, func() { t.ProxyCA = string(frontProxy) })
}

// RootCAReached lets any master's controller manager lead.
func (t trust) RootCAReached(ctx context.Context, cluster []byte) error {
	return t.change(ctx, func() (effects, error) {
		lags := t.any(func(m *machine) bool {
			return t.serves(m) && m.Loaded[render.ControllerManager][caCert] != string(cluster)
		})
		return effects{func() { t.RootCA = string(cluster) }}, unless(!lags, "a controller manager has another CA")
	})
}

func (t trust) RestartPods(ctx context.Context, _ string, _ bool) ([]error, error) {
	return nil, t.tell(ctx, func() { t.SystemCA = t.RootCA })
}

func (t trust) RewriteSecrets(ctx context.Context) error {
	return t.tell(ctx, func() {
		for _, m := range t.Hosts {
			if t.serves(m) && (t.Watched == nil || !t.Watched.Unwritable) {
				t.SecretsKey = secretsKeys(m)[0]
			}
		}
	})
}

// sealedSecret is a value in etcd that only the named key of an API server opens.
func (w *world) sealedSecret() []byte {
	for _, m := range w.Hosts {
		if file := m.Loaded[render.APIServer][render.EncryptionPath]; w.SecretsKey != "" && w.serves(m) {
			return seal(file, w.SecretsKey)
		}
	}
	return nil
}

func (e members) Data(step.Shell, string) backup.Store {
	return etcdData{installed: e.Bootstrapped, secret: e.sealedSecret()}
}

type admins struct{ *run }

func (a admins) keep(ctx context.Context, keeps func(snapshot.Admin) bool) error {
	return a.tell(ctx, func() { a.Admins = lists.Filter(a.Admins, keeps) })
}

func (a admins) Revoke(ctx context.Context, name string) error {
	return a.keep(ctx, func(each snapshot.Admin) bool { return each.Name != name })
}

func (a admins) ForgetOthers(ctx context.Context, ca string) error {
	return a.keep(ctx, func(each snapshot.Admin) bool { return each.CA == ca })
}

func (a admins) ShutOut(ctx context.Context, name string) error {
	return a.ask(ctx, func() error {
		if slices.ContainsFunc(a.Admins, func(each snapshot.Admin) bool { return each.Name == name }) {
			return errors.New("it has its binding")
		}
		return nil
	})
}

func (t *tunnel) Admins(context.Context) ([]snapshot.Admin, error)    { return t.w.Admins, nil }
func (t *tunnel) KeyUsers(context.Context) (snapshot.KeyUsers, error) { return t.w.Users, nil }
func (d directed) Admins(ctx context.Context) error                   { return d.Observer.Admins(ctx) }
func (d directed) KeyUsers(ctx context.Context) error                 { return d.Observer.KeyUsers(ctx) }

func keyID(public []byte) string {
	sum := sha256.Sum256(public)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func seal(file, name string) []byte {
	secret := regexp.MustCompile(`name: ` + name + `,?\s+secret: "?([A-Za-z0-9+/=]+)`).FindStringSubmatch(file)[1]
	var nonce [24]byte
	return secretbox.Seal(append([]byte("k8s:enc:secretbox:v1:"+name+":"), nonce[:]...), []byte("k8s\x00"), &nonce, (*[32]byte)(must(base64.StdEncoding.DecodeString(secret))))
}
