package main

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cloudflare/ipvs"
	"github.com/cloudflare/ipvs/netmask"
	"github.com/vishvananda/netlink"

	"github.com/installer/installer/cmd/installer-vip/internal/kernel"
	"github.com/installer/installer/cmd/installer-vip/internal/master"
	"github.com/installer/installer/cmd/installer-vip/internal/store"
	"github.com/installer/installer/cmd/installer-vip/internal/table"
	"github.com/installer/installer/internal/vip"
)

// roleVariable tells a copy of the test binary what it is: the program, or a test inside its namespaces.
const roleVariable = "INSTALLER_VIP_TEST_ROLE"

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) == "program" {
		main()
	}
	os.Exit(m.Run())
}

func TestTheVIPWorksOnARealKernel(t *testing.T) {
	for _, mode := range []string{"nftables", "ipvs"} {
		for _, family := range []string{"IPv4", "IPv6"} {
			t.Run(mode+"-"+family, func(t *testing.T) {
				if os.Getenv(roleVariable) == "sealed" {
					story(t, mode, family == "IPv6")
					return
				}
				t.Parallel()
				runSealed(t, mode)
			})
		}
	}
}

// runSealed runs this test again with no network, in a PID namespace that takes every child with it.
func runSealed(t *testing.T, mode string) {
	_, noIP := exec.LookPath("ip")
	_, noNFT := exec.LookPath("nft")
	if os.Geteuid() != 0 || noIP != nil || noNFT != nil || testing.Short() {
		t.Skip("NOT TESTED: this needs root, ip and nft, and no -short")
	}
	if _, err := os.Stat("/proc/net/ip_vs"); err != nil && mode == "ipvs" {
		t.Skip("NOT TESTED: this needs the kernel module ip_vs loaded")
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), roleVariable+"=sealed")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID}
	out, err := cmd.CombinedOutput()
	if errors.Is(err, os.ErrPermission) {
		t.Skip("NOT TESTED: this needs the right to make namespaces")
	}
	t.Logf("%s", out)
	must(t, err)
}

func story(t *testing.T, mode string, v6 bool) {
	w := newWorld(t, mode, v6)
	a, b, c := w.masters[0], w.masters[1], w.masters[2]
	if mode == "ipvs" {
		w.node.sh(t, "cd /proc/sys/net/ipv4/vs; echo 1 >expire_nodest_conn; echo 1 >conntrack")
	}
	// What kube-proxy would have: its own table, which also keeps NAT and conntrack switched on.
	w.node.sh(t, `nft 'add table %[1]s other; add chain %[1]s other out { type nat hook output priority -100; }; add rule %[1]s other out ct state new counter'`, w.nftFamily())
	mastersFile := filepath.Join(w.cfg.StateDir, vip.MastersFile)

	t.Log("sync routes from the node's address, and only to masters that answer")
	w.once("clear")
	must(t, os.WriteFile(mastersFile, listOf(a, b), 0o600))
	b.server.Close()
	eventually(t, "the link carries traffic", func() bool {
		_, err := master.NewClient(w.cfg, a.address).Probe(t.Context())
		return err == nil
	})
	w.once("sync")
	w.expect(mode, a)
	if first := w.connectTo(w.node, a); first.source != w.cfg.NodeIP.String() {
		t.Fatalf("the master saw %s, want %s", first.source, w.cfg.NodeIP)
	}
	b.start()

	t.Log("run catches up with the cluster, though its own port is busy")
	busy, err := net.Listen("tcp", w.cfg.Listen.String())
	must(t, err)
	w.publish(listOf(a, b, c))
	stop := w.run()
	w.await("all three are routed", a, b, c)
	eventually(t, "the list is saved", func() bool { list, _ := store.LoadMasters(w.cfg); return len(list) == 3 })
	busy.Close()
	eventually(t, "it is ready", func() bool { return w.get("/readyz") == "ok\n" })
	w.expect(mode, a, b, c)

	t.Log("a silent master loses its flows, and the others keep theirs")
	toA, toB := w.connectTo(w.node, a), w.connectTo(w.node, b)
	var fromPod *connection
	if mode == "nftables" {
		fromPod = w.connectTo(w.pod, b)
	}
	b.cut()
	w.await("the silent master is out", a, c)
	w.expectCut(toB)
	if fromPod != nil {
		eventually(t, "the pod's flow is reset", func() bool { return errors.Is(fromPod.ask(), syscall.ECONNRESET) })
	}
	must(t, toA.ask())
	b.heal()
	w.await("it is back", a, b, c)

	t.Log("a master that is not ready keeps its flows for now, and a refusing one is out")
	a.unready.Store(true)
	w.await("the unready master is out", b, c)
	must(t, toA.ask())
	a.unready.Store(false)
	b.server.Close()
	w.await("the refusing master is out", a, c)
	b.start()
	w.await("both are back", a, b, c)

	t.Log("a restart disturbs nothing")
	stop()
	w.expect(mode, a, b, c)
	stop = w.run()
	eventually(t, "it is ready again", func() bool { return w.get("/readyz") == "ok\n" })
	must(t, toA.ask())

	t.Log("the table and the route are repaired with no API")
	w.publish(nil)
	for _, damage := range []string{"nft flush table %s installer-vip", "nft delete table %s installer-vip", "ip route del " + w.cfg.VIP.String() + " # %s"} {
		w.node.sh(t, damage, w.nftFamily())
		eventually(t, "the damage is repaired", func() bool {
			return strings.Contains(w.node.sh(t, "nft list ruleset"), "reject") && w.hasRoute()
		})
		w.expect(mode, a, b, c)
		must(t, toA.ask())
	}
	if mode == "ipvs" {
		w.flushIPVS(toA)
		toA = w.connectTo(w.node, a)
	}

	t.Log("when every probe fails it keeps routing")
	ca, err := os.ReadFile(w.cfg.CAFile)
	must(t, err)
	must(t, os.Remove(w.cfg.CAFile))
	stop()
	stop = w.run()
	eventually(t, "all are down", func() bool { return strings.Count(w.get("/status"), `"down"`) == 3 })
	w.expect(mode, a, b, c)
	must(t, toA.ask())
	if w.get("/healthz") != "ok\n" || w.get("/readyz") == "ok\n" {
		t.Fatal("want live and not ready")
	}
	w.publish([]byte(`{"format":1,"addresses":[]}`))
	must(t, os.WriteFile(w.cfg.CAFile, ca, 0o600))
	eventually(t, "all are ready", func() bool { return strings.Count(w.get("/status"), `"ready"`) == 3 })
	w.expect(mode, a, b, c)

	t.Log("the list changes on disk and in the cluster")
	toC := w.connectTo(w.node, c)
	must(t, os.WriteFile(mastersFile, listOf(a, b), 0o600))
	w.await("the file is obeyed", a, b)
	w.expectCut(toC)
	w.publish(listOf(a, c))
	w.await("the cluster is obeyed", a, c)
	must(t, toA.ask())
	metrics := w.get("/metrics")
	if !strings.Contains(metrics, "installer_vip_repairs_total 0\n") || !strings.Contains(metrics, "installer_vip_kernel_errors_total 0\n") {
		t.Errorf("an untouched table was rewritten:\n%s", metrics)
	}
	t.Log(metrics[strings.LastIndex(metrics, "process_resident"):])
	stop()

	w.tellsRepairsFromChanges(a.address, c.address)
	w.switchModes(mode, a, c)
	w.once("clear")
	w.once("clear")
	w.expect("none")
	if tables := w.node.sh(t, "nft list tables"); strings.Contains(tables, "installer-vip") || !strings.Contains(tables, "other") || w.hasRoute() {
		t.Errorf("clear left a route (%t), or the wrong tables:\n%s", w.hasRoute(), tables)
	}
}

// tellsRepairsFromChanges covers a flush that is first seen when the wanted table changes too.
func (w *world) tellsRepairsFromChanges(a, b netip.Addr) {
	router := kernel.New(w.cfg, slog.New(slog.DiscardHandler))
	defer router.Close()
	both, one := table.Table{a: table.Routed, b: table.Routed}, table.Table{a: table.Routed, b: table.Draining}
	flush := func() { must(w.t, kernel.New(w.cfg, slog.New(slog.DiscardHandler)).Withdraw()) }
	for _, c := range []struct {
		name              string
		want              table.Table
		flushed, repaired bool
	}{
		{"the first table", both, true, false},
		{"a new table", one, false, false},
		{"the same table after a flush", one, true, true},
		{"a new table after a flush", both, true, true},
		{"the same table", both, false, false},
	} {
		if c.flushed {
			flush()
		}
		_, repaired, err := router.Apply(c.want)
		if must(w.t, err); repaired != c.repaired {
			w.t.Errorf("%s: repaired is %t", c.name, repaired)
		}
	}
}

// flushIPVS does what kube-proxy does when it starts in nftables mode.
func (w *world) flushIPVS(open *connection) {
	t := w.t
	client, err := ipvs.New()
	must(t, err)
	flush := func() {
		services, err := client.Services()
		must(t, err)
		must(t, client.RemoveService(services[0].Service))
		eventually(t, "IPVS is repaired", func() bool { d, _ := client.Destinations(services[0].Service); return len(d) == 3 })
	}
	w.node.sh(t, "echo 0 >/proc/sys/net/ipv4/vs/expire_nodest_conn")
	flush()
	must(t, open.ask()) // a flow that the kernel kept is not cut
	w.node.sh(t, "echo 1 >/proc/sys/net/ipv4/vs/expire_nodest_conn")
	flush()
	// Kernels since 5.9 have now dropped the flow. Either way it must not hang.
	if err := open.ask(); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	} else {
		t.Logf("after a flush with expire_nodest_conn=1: %v", err)
	}
}

func (w *world) switchModes(mode string, routed ...*fakeMaster) {
	t := w.t
	w.cfg.Mode = "auto"
	w.once("sync")
	client, err := ipvs.New()
	if err != nil {
		w.expect("nftables", routed...)
		return
	}
	w.expect("ipvs", routed...)
	w.connectTo(w.node, routed[0])
	must(t, client.CreateService(ipvs.Service{
		Address: netip.MustParseAddr("198.19.0.1"), Port: 443, Family: ipvs.INET, Protocol: ipvs.TCP, Scheduler: "rr", Netmask: netmask.MaskFrom(32, 32),
	}))
	w.cfg.Mode = "nftables"
	w.once("sync")
	w.expect("nftables", routed...)
	if services, _ := client.Services(); len(services) != 1 || services[0].Port != 443 {
		t.Fatalf("want only the foreign IPVS service, have %v", services)
	}
	w.cfg.Mode = mode
	w.once("sync")
}

func (w *world) hasRoute() bool {
	routes, err := netlink.RouteGet(w.cfg.VIP.AsSlice())
	return err == nil && routes[0].Src.Equal(w.cfg.NodeIP.AsSlice())
}

func (w *world) get(path string) string {
	resp, err := http.Get("http://" + w.cfg.Listen.String() + path)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func routes(status vip.Status, want []*fakeMaster) bool {
	routed := slices.DeleteFunc(slices.Clone(status.Backends), func(b vip.Backend) bool { return !b.Routed })
	return slices.EqualFunc(routed, want, func(b vip.Backend, m *fakeMaster) bool { return b.Address == m.address })
}

// await follows the status file, and then checks the kernel.
func (w *world) await(what string, want ...*fakeMaster) {
	w.t.Helper()
	eventually(w.t, what, func() bool { status, _ := store.LoadStatus(w.cfg); return routes(status, want) })
	w.expect(w.cfg.Mode, want...)
}

func (w *world) expect(mode string, want ...*fakeMaster) {
	w.t.Helper()
	var status vip.Status
	eventually(w.t, "the kernel agrees", func() bool {
		must(w.t, json.Unmarshal([]byte(w.once("status")), &status))
		return status.Mode == mode && routes(status, want)
	})
}

// connection is a long-lived connection through the VIP.
type connection struct {
	*tls.Conn
	master, source string
}

func (c *connection) ask() error {
	_ = c.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.WriteString(c, "GET /who HTTP/1.1\r\nHost: api.test\r\n\r\n"); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = fmt.Fscan(resp.Body, &c.master, &c.source)
	return err
}

// connectTo dials the VIP until the balancer picks m. Every attempt must succeed.
func (w *world) connectTo(from thread, m *fakeMaster) *connection {
	w.t.Helper()
	roots, err := master.LoadCA(w.cfg.CAFile)
	must(w.t, err)
	for range 100 {
		var raw net.Conn
		// With keep-alives off, only the program can tell an idle client anything.
		dialer := net.Dialer{Timeout: 30 * time.Second, KeepAlive: -1}
		from.do(func() { raw, err = dialer.Dial("tcp", netip.AddrPortFrom(w.cfg.VIP, w.cfg.Port).String()) })
		must(w.t, err)
		c := &connection{Conn: tls.Client(raw, &tls.Config{RootCAs: roots, ServerName: w.cfg.ServerName})}
		must(w.t, c.ask())
		if c.master == m.address.String() {
			return c
		}
		c.Close()
	}
	w.t.Fatalf("no connection reached %s", m.address)
	return nil
}

// expectCut wants an idle reader woken, or else a reset at the next packet where the kernel cannot abort sockets.
func (w *world) expectCut(c *connection) {
	w.t.Helper()
	_ = c.SetDeadline(time.Now().Add(20 * time.Second))
	_, err := c.Read(make([]byte, 1))
	if errors.Is(err, os.ErrDeadlineExceeded) && !canAbortSockets(w.t) {
		w.t.Log("NOT TESTED: this kernel cannot abort idle sockets")
		err = c.ask()
	}
	if !errors.Is(err, syscall.ECONNABORTED) && !errors.Is(err, syscall.ECONNRESET) {
		w.t.Fatalf("the flow to %s was not cut: %v", c.master, err)
	}
	w.t.Logf("the idle client saw: %v", err)
}

func canAbortSockets(t *testing.T) bool {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	c, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer c.Close()
	return netlink.SocketDestroy(c.LocalAddr(), c.RemoteAddr()) == nil
}
