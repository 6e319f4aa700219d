package runtime

import (
	"context"
	"io"
	"math"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/logs"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/problem"
	"github.com/installer/installer/runtime/internal/run"
	"github.com/installer/installer/runtime/internal/session"
)

// ErrNoLog is the outcome of a host that has no log of the name that was asked for.
var ErrNoLog = logs.ErrNone

// LogRequest names a unit, the start of a system pod's name, or kernel. The default is kubelet.
// Without Since it asks for the last Lines of each log, by default 100.
type LogRequest struct {
	Name   string
	Since  time.Duration
	Lines  int
	Follow bool
}

// Logs writes the chosen hosts' logs, free of escape codes. It needs only SSH. output may be called concurrently.
func Logs(ctx context.Context, file *clusterfile.Cluster, on Selection, r LogRequest, output func(host string) io.Writer, o Options) ([]Outcome, error) {
	if err := logs.Request(r).Check(); err != nil {
		return nil, err
	}
	if r.Follow {
		o.Concurrency = math.MaxInt32
	}
	return fanOut(ctx, file, on, o, func(ctx context.Context, s *session.Session, id string) error {
		return logs.Read(ctx, s.Fleet.Host(id), logs.Request(r), output(id), func(err error) { s.Warn(id + ": " + err.Error()) })
	})
}

// Defrag compacts etcd, defragments its members one at a time, and clears the alarm NOSPACE. It does not need the API.
func Defrag(ctx context.Context, file *clusterfile.Cluster, o Options) (*Result, error) {
	return perform(ctx, file, o, run.Request{Operation: op.Defrag{}})
}

// Problem is one cause of an error. Host is an address as the Clusterfile has it, and is empty for the cluster as a whole.
type Problem struct {
	Kind    string   `json:"kind"`
	Host    string   `json:"host"`
	Node    string   `json:"node,omitempty"`
	Message string   `json:"message"`
	Details []string `json:"details,omitempty"`
	Remedy  string   `json:"remedy"`
	Step    string   `json:"step,omitempty"`
	File    string   `json:"file,omitempty"`
	Line    int      `json:"line,omitempty"`
	Field   string   `json:"field,omitempty"`
}

// Problems takes an error apart. What it does not tell is left empty. hosts are the file's addresses, if any is a DNS name.
func Problems(err error, hosts ...string) []Problem {
	return lists.Map(problem.Of(err, hosts), func(p problem.Problem) Problem { return Problem(p) })
}
