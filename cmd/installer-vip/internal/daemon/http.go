package daemon

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/health"
	"github.com/installer/installer/internal/vip"
)

// stuckAfter is how long the loop may stand still before liveness fails.
const stuckAfter = 30 * time.Second

type counts struct {
	probes       [health.Failed + 1]int
	repairs      int
	kernelErrors int
	learned      time.Time
}

// snapshot is the loop's last turn. It is never changed once published.
type snapshot struct {
	at     time.Time
	status vip.Status
	counts counts
}

type server struct{ http *http.Server }

func (s *server) close() {
	if s.http != nil {
		s.http.Close()
	}
}

// serve starts the server unless it is running. The loop calls it until the port is free.
func (d *daemon) serve() error {
	if d.server.http != nil || !d.cfg.Listen.IsValid() {
		return nil
	}
	listener, err := net.Listen("tcp", d.cfg.Listen.String())
	if err != nil {
		return err
	}
	s := &http.Server{
		Handler:     handler(d.latest.Load),
		ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	d.server.http = s
	// Serve retries passing errors itself. After any other, liveness fails and kubelet restarts the pod.
	d.workers.Go(func() { _ = s.Serve(listener) })
	return nil
}

func handler(latest func() *snapshot) http.Handler {
	verdict := func(w http.ResponseWriter, ok bool, otherwise string) {
		if !ok {
			http.Error(w, otherwise, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		verdict(w, time.Since(latest().at) < stuckAfter, "the loop is stuck")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		usable := func(b vip.Backend) bool { return b.Routed && b.State == string(health.Ready) }
		verdict(w, slices.ContainsFunc(latest().status.Backends, usable), "no ready master is routed")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(latest().status)
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		latest().writeMetrics(w)
	})
	return mux
}

// writeMetrics writes Prometheus's text format by hand, to keep the program small.
func (s *snapshot) writeMetrics(w io.Writer) {
	family := func(name, kind, help string) func(labels string, value int64) {
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
		return func(labels string, value int64) { fmt.Fprintf(w, "%s%s %d\n", name, labels, value) }
	}
	perMaster := func(name, help string, is func(vip.Backend) bool) {
		sample := family(name, "gauge", help)
		for _, b := range s.status.Backends {
			var value int64
			if is(b) {
				value = 1
			}
			sample(fmt.Sprintf("{master=%q}", b.Address), value)
		}
	}
	family("installer_vip_info", "gauge", "The version and the mode in use.")(
		fmt.Sprintf("{version=%q,mode=%q}", s.status.Version, s.status.Mode), 1)
	perMaster("installer_vip_master_ready", "Whether the master is ready.",
		func(b vip.Backend) bool { return b.State == string(health.Ready) })
	perMaster("installer_vip_master_routed", "Whether the master gets new connections.",
		func(b vip.Backend) bool { return b.Routed })
	probes := family("installer_vip_probes_total", "counter", "Probes of /readyz.")
	probes(`{result="ok"}`, int64(s.counts.probes[health.OK]))
	probes(`{result="not-ready"}`, int64(s.counts.probes[health.Unready]))
	probes(`{result="failed"}`, int64(s.counts.probes[health.Failed]))
	family("installer_vip_repairs_total", "counter", "Repairs of a table or route that something else changed.")("", int64(s.counts.repairs))
	family("installer_vip_kernel_errors_total", "counter", "Failures to program the kernel.")("", int64(s.counts.kernelErrors))
	family("installer_vip_list_read_timestamp_seconds", "gauge", "When the cluster last gave a good list of masters, or 0.")(
		"", max(0, s.counts.learned.Unix()))

	var size, resident int64
	if data, err := os.ReadFile("/proc/self/statm"); err == nil {
		if _, err := fmt.Sscan(string(data), &size, &resident); err == nil {
			family("process_resident_memory_bytes", "gauge", "Resident memory.")("", resident*int64(os.Getpagesize()))
		}
	}
}
