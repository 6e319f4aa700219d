package health

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/render"
)

const (
	// exitsEvery keeps the counting from weighing on a host that is only slow to start.
	exitsEvery = 4 * time.Second
	// kubelet backs off 10, 20 and 40 s between a container's starts, and systemd starts kubelet each second.
	containerExits = 3
	kubeletExits   = 10
)

// Exits watches a host for programs that keep exiting. Only the exits since it began to look count, since a host that has
// just booted has had some.
type Exits struct {
	host          *fleet.Host
	looked        time.Time
	first, latest map[string]int
}

// NewExits asks the host nothing yet.
func NewExits(host *fleet.Host) *Exits {
	return &Exits{host: host, looked: time.Now(), first: map[string]int{}}
}

// Looping names the first of the programs that keeps exiting, or none.
func (e *Exits) Looping(ctx context.Context, programs ...render.Program) render.Program {
	if time.Since(e.looked) >= exitsEvery {
		ctx, cancel := context.WithTimeout(ctx, answerLimit)
		defer cancel()
		out, _ := e.host.Read(ctx, "exits") // A host that does not tell has the whole wait.
		e.note(string(out))
		e.looked = time.Now()
	}
	for _, program := range programs {
		if e.loops(program) {
			return program
		}
	}
	return ""
}

// note reads what exits.sh printed.
func (e *Exits) note(out string) {
	e.latest = map[string]int{}
	for line := range strings.Lines(out) {
		name, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
		if count, err := strconv.Atoi(digits); err == nil {
			e.latest[name] = max(e.latest[name], count)
		}
	}
	for name, count := range e.latest {
		if first, known := e.first[name]; !known || count < first {
			e.first[name] = count
		}
	}
}

func (e *Exits) loops(program render.Program) bool {
	if program == render.KubeletProgram {
		return e.latest["kubelet"]-e.first["kubelet"] >= kubeletExits
	}
	for name, count := range e.latest {
		if strings.Contains(name, "_"+string(program)+"-") && count-e.first[name] >= containerExits {
			return true
		}
	}
	return false
}
