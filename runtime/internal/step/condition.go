package step

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/render"
)

// condition is what "update.sh look" printed.
type condition struct {
	kubeletActive   bool
	kubeletRestarts int
	// restarted is when the installer last restarted kubelet, on the host's clock.
	restarted   time.Time
	certificate []byte
	pods        []staticPod
}

type staticPod struct {
	name render.Program
	// stale says that a container of an earlier manifest still runs, and runs that one of the present manifest does.
	stale, runs bool
	// ended are the containers that have started and ended since the change.
	ended []string
	// address and port are the manifest's flags, if it has them. After a rollback they are not those of the settings.
	address, port string
}

// listener is where the controller manager or the scheduler listens. It is empty for any other pod.
func (p staticPod) listener() string {
	return render.ListenerOf(p.name, p.address, p.port)
}

func parseCondition(out string) (c condition) {
	for line := range strings.Lines(out) {
		words := append(strings.Fields(line), "", "", "", "")
		switch kind, last := words[0], len(c.pods)-1; {
		case kind == "kubelet" && words[1] == "ActiveState":
			c.kubeletActive = words[2] == "active"
		case kind == "kubelet" && words[1] == "NRestarts":
			c.kubeletRestarts, _ = strconv.Atoi(words[2]) // An old systemd does not count.
		case kind == "kubelet" && words[1] == "Restarted":
			seconds, _ := strconv.ParseInt(words[2], 10, 64) // Never is long ago.
			c.restarted = time.Unix(seconds, 0)
		case kind == "certificate":
			c.certificate, _ = base64.StdEncoding.DecodeString(words[1]) // A damaged one matches nothing.
		case kind == "pod":
			c.pods = append(c.pods, staticPod{name: render.Program(words[1])})
		case last < 0:
		case kind == "bind-address":
			c.pods[last].address = words[1]
		case kind == "secure-port":
			c.pods[last].port = words[1]
		case kind != "container":
		case words[2] == "running" && words[3] == "stale":
			c.pods[last].stale = true
		case words[2] == "running":
			c.pods[last].runs = true
		case words[3] == "new":
			c.pods[last].ended = append(c.pods[last].ended, words[1])
		}
	}
	return c
}
