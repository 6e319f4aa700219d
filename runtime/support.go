package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/scrub"
	"github.com/installer/installer/runtime/internal/support"
)

// DefaultSupportTimeout bounds Support, unless its options say otherwise.
const DefaultSupportTimeout = 5 * time.Minute

const (
	supportFormat = 1
	// Hosts share hostsBudget, and none gets more than hostBudget. Both count bytes before compression.
	hostsBudget, hostBudget = 1 << 30, 48 << 20
	apiLimit                = 30 * time.Second
	runLogs                 = 3
)

var errLate = errors.New("the time ran out")

// SupportOptions are the options of Support.
type SupportOptions struct {
	Options
	// Timeout bounds the whole collection. What has come by then is kept.
	Timeout time.Duration
	// Version names the calling program in the archive.
	Version string
}

// SupportSummary says what an archive holds and lacks. The archive has it as summary.json.
type SupportSummary struct {
	Format    int       `json:"format"`
	Cluster   string    `json:"cluster"`
	Installer string    `json:"installer"`
	Collected time.Time `json:"collected"`
	// Hosts counts those that were asked, and Answered those that gave anything.
	Hosts    int `json:"hosts"`
	Answered int `json:"answered"`
	// Gaps says what is missing, and why.
	Gaps []string `json:"gaps"`
}

// Support writes a gzipped tar archive of the cluster's logs and state, without its secrets. It takes no lock and changes
// nothing. What cannot be had is a gap in the summary, not an error.
func Support(ctx context.Context, file *clusterfile.Cluster, w io.Writer, o SupportOptions) (*SupportSummary, error) {
	var typed answers
	o.Prompt = typed.noting(o.Prompt)
	ctx, s, err := open(ctx, file, o.Options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	now, limit := time.Now().UTC().Truncate(time.Second), cmp.Or(o.Timeout, DefaultSupportTimeout)
	limited, cancel := context.WithTimeoutCause(ctx, limit, errLate)
	defer cancel()

	s.observer.ProbeLimit = min(probeLimit, limit/5)
	unseen := s.probe(limited, "Collect", func(ctx context.Context) error {
		err := s.look(ctx, plan.Listed(file), active)
		ctx, cancel := context.WithTimeoutCause(ctx, min(apiLimit, limit/5), errLate)
		defer cancel()
		if err == nil {
			err = s.observer.Cluster(ctx, 0)
		}
		return err
	})

	scrubber := s.scrubber(typed.all())
	c := &collection{
		session: s, archive: support.New(w, "support-"+file.Metadata.Name+now.Format("-20060102T150405Z"), scrubber),
		summary: SupportSummary{Format: supportFormat, Cluster: file.Metadata.Name, Installer: o.Version, Collected: now, Hosts: len(s.snap.Hosts), Gaps: []string{}},
	}
	c.gap("status", unseen)
	c.collect(limited)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	slices.Sort(c.summary.Gaps)
	addJSON(c, "summary.json", c.summary)
	if err := c.archive.Close(); err != nil {
		return nil, fmt.Errorf("cannot write the archive: %w", err)
	}
	return &c.summary, nil
}

// answers are the secrets that the operator has typed.
type answers struct {
	mu    sync.Mutex
	typed []string
}

// noting wraps a prompt. Where there is none, it gives none.
func (a *answers) noting(ask func(string) (string, error)) func(string) (string, error) {
	if ask == nil {
		return nil
	}
	return func(question string) (string, error) {
		answer, err := ask(question)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.typed = append(a.typed, answer)
		return answer, err
	}
}

func (a *answers) all() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.typed)
}

// scrubber knows the file's secrets, those that were typed, and the cluster's keys if a master gave them.
func (s *session) scrubber(typed []string) *scrub.Scrubber {
	scrubber := new(scrub.Scrubber)
	scrubber.Know(typed...)
	support.KnowFile(scrubber, s.file)
	if secrets := s.observer.Secrets; secrets != nil && secrets.Authority != nil {
		for _, f := range secrets.Files() {
			scrubber.Learn(string(f.Data))
		}
	}
	return scrubber
}
