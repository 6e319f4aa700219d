package overlay

import (
	_ "embed"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

//go:embed gates.txt
var gatesText string

// firstMinor is the minor of the first column in gates.txt.
const firstMinor = 33

// gateState is a character of gates.txt.
type gateState byte

const (
	unknownGate gateState = '.'
	onByDefault gateState = '1'
	lockedOff   gateState = 'F'
	lockedOn    gateState = 'T'
)

// gates is what one release knows of feature gates.
type gates struct {
	rows   map[string]string
	column int
	// newer says that the release came after the one that was read, so that it may have been given a later minor's gate.
	newer bool
}

// gatesOf gives no rows for a minor that the table lacks.
func gatesOf(minor, patch int) gates {
	g := gates{rows: map[string]string{}, column: minor - firstMinor}
	for line := range strings.Lines(gatesText) {
		switch words := strings.Fields(line); {
		case words[0] != "#":
			g.rows[words[1]] = words[0]
		case words[1] != "releases:":
		case g.column < 0 || g.column >= len(words[2:]):
			return gates{}
		default:
			read, err := strconv.Atoi(strings.SplitN(words[2+g.column], ".", 3)[2])
			g.newer = err != nil || patch > read
		}
	}
	return g
}

func (g gates) state(name string) gateState {
	if row := g.rows[name]; row != "" {
		return gateState(row[g.column])
	}
	return unknownGate
}

// gate checks one gate that a component is given. Each refuses to start with a gate that it does not know.
func (r review) gate(at *tree.Node, name string, on bool) {
	row, state := r.gates.rows[name], r.gates.state(name)
	switch {
	case r.gates.rows == nil:
	case state == lockedOn && !on, state == lockedOff && on:
		r.Fault(at, "Kubernetes 1.%d locks the feature gate %s to %t; remove it", r.Minor, name, !on)
	case state != unknownGate:
	case row != "" && strings.Trim(row[:r.gates.column], ".") != "":
		r.Fault(at, "Kubernetes 1.%d no longer has the feature gate %s; remove it", r.Minor, name)
	case row != "" && r.gates.newer:
		r.Warn(at, "the feature gate %s belongs to a later minor; nothing starts with it unless this patch of 1.%d has it too", name, r.Minor)
	case row != "":
		r.Fault(at, "Kubernetes 1.%d does not have the feature gate %s yet; remove it until you have upgraded", r.Minor, name)
	default:
		advice := "remove it"
		if near := tree.Nearest(name, slices.Sorted(maps.Keys(r.gates.rows))); near != "" {
			advice = "did you mean " + strconv.Quote(near) + "?"
		}
		r.Fault(at, "Kubernetes 1.%d has no feature gate %s; %s", r.Minor, tree.Clip(name), advice)
	}
}

// gateTable checks the featureGates of a kubelet or kube-proxy.
func (r review) gateTable(table *tree.Node) {
	for _, n := range entries(table) {
		if !r.Full() {
			r.gate(n, n.Key, n.Value() == "true")
		}
	}
}

// gateFlags checks each feature-gates among flags.
func (r review) gateFlags(flags *tree.Node) {
	for _, value := range flagValues(flags, "feature-gates") {
		for _, pair := range value.Items() {
			name, text, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(pair.Value(), "kube:"), ":"), "=")
			if on, err := strconv.ParseBool(strings.TrimSpace(text)); err != nil {
				r.Fault(value, "write %s as NAME=true or NAME=false", tree.Clip(pair.Value()))
			} else if !r.Full() {
				r.gate(value, strings.TrimSpace(name), on)
			}
		}
	}
}

// kubeadmGates checks the ClusterConfiguration's featureGates, which are kubeadm's own and not the components'.
func (r review) kubeadmGates(table *tree.Node) {
	known := []string{"RootlessControlPlane"}
	for name, lastMinor := range map[string]int{
		"WaitForAllControlPlaneComponents": 34, "ControlPlaneKubeletLocalMode": 35, "PublicKeysECDSA": 36, "NodeLocalCRISocket": 36,
	} {
		if r.Minor <= lastMinor {
			known = append(known, name)
		}
	}
	slices.Sort(known)
	for _, n := range entries(table) {
		if !slices.Contains(known, n.Key) {
			r.Fault(n, "kubeadm 1.%d has only the feature gates %s; a component's gates go in its extraArgs as feature-gates, "+
				"or in the featureGates of its own document", r.Minor, strings.Join(known, ", "))
		}
	}
}
