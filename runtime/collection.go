package runtime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/support"
	"github.com/installer/installer/runtime/internal/wait"
)

// collection is one run of Support.
type collection struct {
	*session
	archive *support.Archive

	mu      sync.Mutex
	summary SupportSummary
}

func (c *collection) gap(what string, err error) {
	if err == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.summary.Gaps = append(c.summary.Gaps, c.archive.Scrub(what+": "+err.Error()))
}

func addJSON[T SupportSummary | *Report | HostCertificates](c *collection, name string, value T) {
	data, err := json.MarshalIndent(value, "", "  ")
	c.gap(name, err)
	c.archive.Add(name, string(data)+"\n")
}

func (c *collection) collect(ctx context.Context) {
	var api sync.WaitGroup
	api.Go(func() { c.gap("the API", c.fromAPI(ctx)) })
	var verdict verdict
	api.Go(func() { verdict = c.checkHealth(ctx) })
	expiries := map[string]time.Time{}
	wait.Each(ctx, c.Concurrency, c.snap.Hosts, func(ctx context.Context, h *snapshot.Host) {
		label, folder := c.snap.Label(h), "hosts/"+strings.TrimPrefix(c.snap.Name(h)+"_"+h.ID(), "_")
		if err := c.task(ctx, label, "collect logs and state", func(ctx context.Context, _ *progress.Task) error {
			return c.fromHost(ctx, h, folder)
		}); err != nil {
			c.gap(label, err)
			c.archive.Add(folder+"/INCOMPLETE.txt", err.Error()+"\n")
		}
		if certs, _ := c.certificatesOn(ctx, h, 0); len(certs) > 0 {
			addJSON(c, folder+"/state/certificates.json", HostCertificates{h.ID(), c.snap.Name(h), string(h.Role), certs})
			c.mu.Lock()
			defer c.mu.Unlock()
			expiries[h.ID()] = slices.MinFunc(certs, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) }).Expires
		}
	})
	api.Wait()

	text, err := c.file.Marshal()
	c.gap("Clusterfile", err)
	c.archive.Add("Clusterfile", string(text))
	// A record whose settings cannot be read is a gap already, and gives no status.
	if c.snap.Record == nil || c.snap.Live != nil {
		addJSON(c, "status.json", newReport(c.file, c.snap, plan.Intent{Verb: plan.Apply}, verdict, expiries))
	}
	c.gap("the installer's logs", c.fromStateFolder())
}

// fromHost also tries a host that failed the probe, since a damaged record or a hanging containerd is what an archive is for.
func (c *collection) fromHost(ctx context.Context, h *snapshot.Host, folder string) error {
	host := c.fleet.Host(h.ID())
	if !h.Connected {
		return errors.New(h.Failure)
	}
	files, err := render.New(cmp.Or(c.snap.Live, c.file))
	if err != nil {
		return err
	}
	dirs := files.Spec.DataDirs
	args := []string{strconv.Itoa(support.PieceLimit), files.VIPDir(), dirs.Containerd, dirs.Kubelet, dirs.Installer}
	if h.Role == record.Master {
		args = append(args, dirs.Etcd)
	}

	streaming, stop := context.WithCancel(ctx)
	from, to := io.Pipe()
	var script sync.WaitGroup
	script.Go(func() { to.CloseWithError(host.Stream(streaming, "support", nil, to, args...)) })
	pieces, err := c.archive.AddPieces(folder, from, min(hostBudget, hostsBudget/len(c.snap.Hosts)))
	stop()
	from.Close()
	script.Wait()
	if pieces > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.summary.Answered++
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c *collection) fromAPI(ctx context.Context) error {
	if c.observer.Gateway == nil {
		return errors.New("no master gave keys that it would accept")
	}
	ctx, cancel := context.WithTimeout(ctx, apiLimit)
	defer cancel()
	return c.observer.Gateway.API.State(ctx, func(name, text string) { c.archive.Add("api/"+name, text) })
}

// fromStateFolder adds the logs of the last runs, which say how the cluster came to be as it is.
func (c *collection) fromStateFolder() error {
	folder, err := c.stateFolder()
	if err != nil {
		return err
	}
	logs, err := folder.Logs(c.clusterID(), state.IDs(c.file.Spec.Masters))
	for _, path := range logs[max(0, len(logs)-runLogs):] {
		text, failure := os.ReadFile(path)
		if err = errors.Join(err, failure); failure == nil {
			c.archive.Add("runs/"+filepath.Base(path), support.Tail(string(text)))
		}
	}
	return err
}
