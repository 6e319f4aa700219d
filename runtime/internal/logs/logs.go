// Package logs reads the logs of a host's units and system pods over SSH. It needs neither the API, kubelet nor containerd.
package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/installer/installer/runtime/internal/render"
)

// ErrNone says that a host has no log of that name.
var ErrNone = errors.New("the host has no such log")

// Request has the fields of runtime.LogRequest.
type Request struct {
	Name   string
	Since  time.Duration
	Lines  int
	Follow bool
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9:_.@-]{0,200}$`)

// Check refuses what the script could take for a pattern, a path or a flag.
func (r Request) Check() error {
	switch {
	case !validName.MatchString(r.program()):
		return fmt.Errorf("%q is not the name of a unit or a component", r.Name)
	case r.Since < 0 || r.Lines < 0:
		return errors.New("neither the time nor the number of lines can be negative")
	}
	return nil
}

// program is the start of a pod's name, or a unit.
func (r Request) program() string {
	short := map[string]render.Program{
		"": render.KubeletProgram, "apiserver": render.APIServer, "controller-manager": render.ControllerManager, "scheduler": render.Scheduler,
		"flannel": render.FlannelProgram, "vip": render.VIPProgram, "floating": render.FloatingProgram,
		"registry": "installer-registry", "network-policies": "installer-network-policies",
	}
	return cmp.Or(string(short[r.Name]), r.Name)
}

// Host runs a script of templates/scripts.
type Host interface {
	Stream(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, args ...string) error
}

// Read writes whole lines to w, with nothing in them that could steer a terminal. While it follows, lost hears at once of
// a failure, since other hosts may go on for hours.
func Read(ctx context.Context, host Host, r Request, w io.Writer, lost func(error)) error {
	mode, input := "once", io.Reader(nil)
	if r.Follow {
		// The script ends with its input.
		silent, end := io.Pipe()
		defer end.Close()
		mode, input = "follow", silent
	}
	lines := &decoder{out: w}
	seconds := strconv.FormatFloat(math.Ceil(r.Since.Seconds()), 'f', 0, 64)
	err := host.Stream(ctx, "logs", input, lines, r.program(), seconds, strconv.Itoa(cmp.Or(r.Lines, 100)), mode)
	if err != nil && r.Follow && ctx.Err() == nil {
		lost(err)
	}
	return cmp.Or(err, lines.end())
}
