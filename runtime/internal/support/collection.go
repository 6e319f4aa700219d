package support

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/certs"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/scrub"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/status"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	// Hosts share hostsBudget, and none gets more than hostBudget. Both count bytes before compression.
	hostsBudget, hostBudget = 1 << 30, 48 << 20
	apiLimit                = 30 * time.Second
	runLogs                 = 3
)

var errLate = errors.New("the time ran out")

// Collection is an archive that is still open, and what is yet to be added to it in the JSON of the commands.
type Collection struct {
	Archive *Archive
	// Status is nil if the cluster's settings cannot be read.
	Status *status.Report
	// Certificates are by the host's folder in the archive.
	Certificates map[string]certs.Host
	// Answered counts the hosts that gave anything, and Gaps says what is missing, and why.
	Answered int
	Gaps     []string

	s  *session.Session
	mu sync.Mutex
}

// Collect keeps what has come within limit. typed gives the secrets that the operator has been asked for.
func Collect(ctx context.Context, s *session.Session, w io.Writer, name string, limit time.Duration, typed func() []string) *Collection {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errLate)
	defer cancel()
	s.Observer.ProbeLimit = min(session.ProbeLimit, limit/5)
	unseen := s.Probe(ctx, "Collect", func(ctx context.Context) error {
		if err := s.Hosts(ctx, cluster.Listed(s.File), cluster.Active); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeoutCause(ctx, min(apiLimit, limit/5), errLate)
		defer cancel()
		return s.Observer.Cluster(ctx, 0)
	})
	c := &Collection{s: s, Archive: New(w, name, newScrubber(s, typed())), Certificates: map[string]certs.Host{}}
	c.gap("status", unseen)
	c.collect(ctx)
	slices.Sort(c.Gaps)
	return c
}

// newScrubber knows the file's secrets, those that were typed, and the cluster's keys if a master gave them.
func newScrubber(s *session.Session, typed []string) *scrub.Scrubber {
	scrubber := new(scrub.Scrubber)
	scrubber.Know(typed...)
	KnowFile(scrubber, s.File)
	if secrets := s.Observer.Secrets; secrets != nil && secrets.Authority != nil {
		for _, f := range secrets.Files() {
			scrubber.Learn(string(f.Data))
		}
	}
	return scrubber
}

func (c *Collection) gap(what string, err error) {
	if err == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Gaps = append(c.Gaps, c.Archive.Scrub(what+": "+err.Error()))
}

func (c *Collection) collect(ctx context.Context) {
	s := c.s
	var api sync.WaitGroup
	api.Go(func() { c.gap("the API", c.fromAPI(ctx)) })
	var verdict status.Verdict
	api.Go(func() { verdict = status.CheckHealth(ctx, s) })
	wait.Each(ctx, s.Concurrency, s.Snap.Hosts, func(ctx context.Context, h *snapshot.Host) {
		label, folder := s.Snap.Label(h), "hosts/"+strings.TrimPrefix(s.Snap.Name(h)+"_"+h.ID(), "_")
		if err := s.Task(ctx, label, "collect logs and state", func(ctx context.Context, _ *progress.Task) error {
			return c.fromHost(ctx, h, folder)
		}); err != nil {
			c.gap(label, err)
			c.Archive.Add(folder+"/INCOMPLETE.txt", err.Error()+"\n")
		}
		if found := certs.Read(ctx, s, h, 0); len(found.Certificates) > 0 {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.Certificates[folder] = found
		}
	})
	api.Wait()

	text, err := s.File.Marshal()
	c.gap("Clusterfile", err)
	c.Archive.Add("Clusterfile", string(text))
	// A record whose settings cannot be read is a gap already.
	if s.Snap.Record == nil || s.Snap.Live != nil {
		c.Status = status.NewReport(op.Input{File: s.File, Snap: s.Snap}, verdict, slices.Collect(maps.Values(c.Certificates)))
	}
	c.gap("the installer's logs", c.fromStateFolder())
}

// fromHost also tries a host that failed the probe, since a damaged record or a hanging containerd is what an archive is for.
func (c *Collection) fromHost(ctx context.Context, h *snapshot.Host, folder string) error {
	host := c.s.Fleet.Host(h.ID())
	if !h.Connected {
		return errors.New(h.Failure)
	}
	files, err := render.New(cmp.Or(c.s.Snap.Live, c.s.File))
	if err != nil {
		return err
	}
	dirs := files.Spec.DataDirs
	args := []string{strconv.Itoa(PieceLimit), files.VIPDir(), dirs.Containerd, dirs.Kubelet, dirs.Installer}
	if h.Role == record.Master {
		args = append(args, dirs.Etcd)
	}

	streaming, stop := context.WithCancel(ctx)
	from, to := io.Pipe()
	var script sync.WaitGroup
	script.Go(func() { to.CloseWithError(host.Stream(streaming, "support", nil, to, args...)) })
	pieces, err := c.Archive.AddPieces(folder, from, min(hostBudget, hostsBudget/len(c.s.Snap.Hosts)))
	stop()
	from.Close()
	script.Wait()
	if pieces > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.Answered++
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c *Collection) fromAPI(ctx context.Context) error {
	if c.s.Gateway == nil {
		return errors.New("no master gave keys that it would accept")
	}
	ctx, cancel := context.WithTimeout(ctx, apiLimit)
	defer cancel()
	return c.s.Gateway.API.State(ctx, func(name, text string) { c.Archive.Add("api/"+name, text) })
}

// fromStateFolder adds the logs of the last runs, which say how the cluster came to be as it is.
func (c *Collection) fromStateFolder() error {
	folder, err := c.s.State.Folder()
	if err != nil {
		return err
	}
	logs, err := folder.Logs(c.s.State.ClusterID(), state.IDs(c.s.File.Spec.Masters))
	for _, path := range logs[max(0, len(logs)-runLogs):] {
		text, failure := os.ReadFile(path)
		if err = errors.Join(err, failure); failure == nil {
			c.Archive.Add("runs/"+filepath.Base(path), Tail(string(text)))
		}
	}
	return err
}
