package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/installer/installer/internal/vip"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually has a deadline only so that a failure ends. It is no measure of speed.
func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	start := time.Now()
	for !ok() {
		if time.Since(start) > time.Minute {
			t.Fatalf("never happened: %s", what)
		}
		time.Sleep(50 * time.Millisecond)
	}
	t.Logf("%5.2fs until %s", time.Since(start).Seconds(), what)
}

// thread runs functions on one thread of its own, which may differ from the others.
type thread struct {
	id   int
	work chan func()
}

func newThread(t *testing.T, setUp func() error) thread {
	th := thread{work: make(chan func())}
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread is not used again
		for f := range th.work {
			f()
		}
	}()
	var err error
	th.do(func() { th.id, err = unix.Gettid(), setUp() })
	must(t, err)
	return th
}

func (th thread) do(f func()) {
	done := make(chan struct{})
	th.work <- func() { f(); close(done) }
	<-done
}

func (th thread) sh(t *testing.T, format string, args ...any) string {
	t.Helper()
	var out []byte
	var err error
	script := fmt.Sprintf(format, args...)
	th.do(func() { out, err = exec.Command("sh", "-ec", script).CombinedOutput() })
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// world is a node with no default route, a pod behind it, and three fake masters on its link.
type world struct {
	t                 *testing.T
	cfg               vip.Config
	node, remote, pod thread
	limited           thread // the node, with no capability but NET_ADMIN
	masters           []*fakeMaster
	addressFlags      string
	certificate       tls.Certificate

	mu       sync.Mutex
	list     []byte
	revision int
	changed  chan struct{}
}

func newWorld(t *testing.T, mode string, v6 bool) *world {
	w := &world{t: t, changed: make(chan struct{})}
	pattern, forwarding := "198.18.%d.%d", "ipv4/ip_forward"
	if w.addressFlags = "/24"; v6 {
		pattern, forwarding, w.addressFlags = "fd00:%d::%d", "ipv6/conf/all/forwarding", "/64 nodad"
	}
	at := func(network, host int) netip.Addr { return netip.MustParseAddr(fmt.Sprintf(pattern, network, host)) }
	dir := t.TempDir()
	w.cfg = vip.Config{
		Format: vip.Format, VIP: at(9, 9), Port: 6443, NodeIP: at(0, 2), Mode: mode, ServerName: "api.test",
		CAFile: filepath.Join(dir, "ca.crt"), StateDir: dir, Listen: netip.MustParseAddrPort("127.0.0.1:9100"),
	}
	w.makeCertificate()

	unshare := func() error { return unix.Unshare(unix.CLONE_NEWNET) }
	w.node, w.remote, w.pod = newThread(t, func() error { return nil }), newThread(t, unshare), newThread(t, unshare)
	w.limited = newThread(t, func() error {
		for c := range uintptr(64) {
			if c == unix.CAP_NET_ADMIN {
				continue
			}
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); err != nil && err != unix.EINVAL {
				return err
			}
		}
		return nil
	})
	for _, th := range []thread{w.node, w.remote, w.pod} {
		th.sh(t, "ip link set lo up; echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad")
	}
	w.node.sh(t, `ip link add eth0 type veth peer name eth0 netns %d; ip link add cni0 type veth peer name eth0 netns %d
		ip addr add %s%[6]s dev eth0; ip addr add %[4]s%[6]s dev eth0; ip addr add %[5]s%[6]s dev cni0
		ip link set eth0 up; ip link set cni0 up; echo 1 >/proc/sys/net/%[7]s`,
		w.remote.id, w.pod.id, at(0, 1), w.cfg.NodeIP, at(1, 1), w.addressFlags, forwarding)
	w.pod.sh(t, "ip addr add %s%s dev eth0; ip link set eth0 up; ip route add default via %s", at(1, 2), w.addressFlags, at(1, 1))
	w.remote.sh(t, "ip addr add %s%s dev eth0; ip link set eth0 up; ip route add default via %s", at(0, 10), w.addressFlags, at(0, 1))
	for i := range 3 {
		m := &fakeMaster{w: w, address: at(0, 11+i)}
		m.heal()
		m.start()
		w.masters = append(w.masters, m)
	}
	return w
}

func (w *world) makeCertificate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(w.t, err)
	template := &x509.Certificate{DNSNames: []string{w.cfg.ServerName}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(w.t, err)
	w.certificate = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	must(w.t, os.WriteFile(w.cfg.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
}

func listOf(masters ...*fakeMaster) []byte {
	list := vip.Masters{Format: vip.Format}
	for _, m := range masters {
		list.Addresses = append(list.Addresses, m.address)
	}
	data, _ := json.Marshal(list)
	return data
}

// publish sets the ConfigMap's value. Nil makes the masters refuse to show it.
func (w *world) publish(value []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.list = value
	w.revision++
	close(w.changed)
	w.changed = make(chan struct{})
}

type fakeMaster struct {
	w       *world
	address netip.Addr
	server  *http.Server
	unready atomic.Bool
}

func (m *fakeMaster) start() {
	var listener net.Listener
	var err error
	m.w.remote.do(func() { listener, err = net.Listen("tcp", netip.AddrPortFrom(m.address, m.w.cfg.Port).String()) })
	must(m.w.t, err)
	server := &http.Server{Handler: m, ErrorLog: log.New(io.Discard, "", 0)}
	m.server = server
	go func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{m.w.certificate}}))
	}()
}

// cut drops the packets sent to the master, without a word.
func (m *fakeMaster) cut() {
	t := m.w.t
	m.w.remote.sh(t, "nft add table inet cut; nft add chain inet cut in '{ type filter hook input priority 0; }'")
	m.w.remote.sh(t, "nft add rule inet cut in %s daddr %s meta l4proto tcp drop", m.w.nftFamily(), m.address)
}

func (m *fakeMaster) heal() {
	m.w.remote.sh(m.w.t, "nft flush ruleset; ip addr replace %s%s dev eth0", m.address, m.w.addressFlags)
}

func (w *world) nftFamily() string {
	if w.cfg.VIP.Is4() {
		return "ip"
	}
	return "ip6"
}

func (m *fakeMaster) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	const configMaps = "/api/v1/namespaces/kube-public/configmaps"
	watch := r.URL.Path == configMaps && r.FormValue("fieldSelector") == "metadata.name=installer-masters" && r.FormValue("watch") == "true"
	switch {
	case r.URL.Path == "/readyz" && m.unready.Load():
		out.WriteHeader(http.StatusInternalServerError)
	case r.URL.Path == "/readyz":
	case r.URL.Path == "/who":
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprint(out, m.address, " ", client)
	case watch || r.URL.Path == configMaps+"/installer-masters":
		m.serveList(out, r, watch)
	default:
		out.WriteHeader(http.StatusForbidden)
	}
}

func (m *fakeMaster) serveList(out http.ResponseWriter, r *http.Request, watch bool) {
	for {
		m.w.mu.Lock()
		list, revision, changed := m.w.list, m.w.revision, m.w.changed
		m.w.mu.Unlock()
		if list == nil {
			out.WriteHeader(http.StatusForbidden)
			return
		}
		object := fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"},"data":{"masters.json":%q}}`, revision, list)
		if !watch {
			fmt.Fprint(out, object)
			return
		}
		fmt.Fprintf(out, `{"type":"MODIFIED","object":%s}`, object)
		out.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// command prepares installer-vip. INSTALLER_VIP_BINARY names a real build to test instead of this binary.
func (w *world) command(name string) *exec.Cmd {
	data, err := json.Marshal(w.cfg)
	must(w.t, err)
	path := filepath.Join(w.cfg.StateDir, "config.json")
	must(w.t, os.WriteFile(path, data, 0o600))
	binary := os.Getenv("INSTALLER_VIP_BINARY")
	if binary == "" {
		binary = "/proc/self/exe"
	}
	cmd := exec.Command(binary, name, "--config", path)
	cmd.Env, cmd.Stderr = []string{roleVariable + "=program"}, os.Stderr
	return cmd
}

func (w *world) once(name string) string {
	var out strings.Builder
	var err error
	cmd := w.command(name)
	cmd.Stdout = &out
	w.limited.do(func() { err = cmd.Run() })
	must(w.t, err)
	return out.String()
}

func (w *world) run() (stop func()) {
	var err error
	cmd := w.command("run")
	w.limited.do(func() { err = cmd.Start() })
	must(w.t, err)
	return func() {
		must(w.t, cmd.Process.Signal(unix.SIGTERM))
		must(w.t, cmd.Wait())
	}
}
