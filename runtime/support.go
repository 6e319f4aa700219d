package runtime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/support"
)

// DefaultSupportTimeout bounds Support, unless its options say otherwise.
const DefaultSupportTimeout = 5 * time.Minute

const supportFormat = 1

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
	var typed support.Answers
	o.Prompt = typed.Noting(o.Prompt)
	return within(ctx, file, o.Options, func(ctx context.Context, s *session.Session) (*SupportSummary, error) {
		now := time.Now().UTC().Truncate(time.Second)
		c := support.Collect(ctx, s, w, "support-"+file.Metadata.Name+now.Format("-20060102T150405Z"), cmp.Or(o.Timeout, DefaultSupportTimeout), typed.All)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		var err error
		for folder, found := range c.Certificates {
			err = errors.Join(err, addJSON(c.Archive, folder+"/state/certificates.json", describeCertificates(found)))
		}
		if c.Status != nil {
			err = errors.Join(err, addJSON(c.Archive, "status.json", describeStatus(c.Status)))
		}
		summary := &SupportSummary{supportFormat, file.Metadata.Name, o.Version, now, len(s.Snap.Hosts), c.Answered, listed(c.Gaps)}
		if err = errors.Join(err, addJSON(c.Archive, "summary.json", summary), c.Archive.Close()); err != nil {
			return nil, fmt.Errorf("cannot write the archive: %w", err)
		}
		return summary, nil
	})
}

func addJSON[T *SupportSummary | *Report | HostCertificates](archive *support.Archive, name string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	archive.Add(name, string(data)+"\n")
	return err
}
