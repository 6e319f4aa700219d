package runtime

import (
	"context"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/check"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/preflight"
)

// Finding is one problem on one host.
type Finding struct {
	Host  string `json:"host"`
	Check string `json:"check"`
	// Severity is fail, warn or unknown. Only the first stops an install.
	Severity string `json:"severity"`
	Message  string `json:"message"`
	Remedy   string `json:"remedy,omitempty"`
}

// Fails says whether the finding stops an install.
func (f Finding) Fails() bool { return f.Severity == string(preflight.Fail) }

// String gives the host, the message and the check, and the remedy on a line of its own.
func (f Finding) String() string {
	return check.ReasonOf(preflight.Finding{Host: f.Host, Check: f.Check, Message: f.Message, Remedy: f.Remedy}).Error()
}

// Check lists every problem that would stop or harm an install on any listed host. It leaves the hosts as they were.
func Check(ctx context.Context, file *clusterfile.Cluster, o Options) ([]Finding, error) {
	findings, err := within(ctx, file, o, check.All)
	if err != nil {
		return nil, err
	}
	return listed(lists.Map(findings, func(f preflight.Finding) Finding {
		return Finding{f.Host, f.Check, string(f.Severity), f.Message, f.Remedy}
	})), nil
}
