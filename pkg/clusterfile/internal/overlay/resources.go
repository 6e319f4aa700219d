package overlay

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// isQuantity bounds the exponent, since the parser's time grows with it.
func isQuantity(text string) bool {
	if i := strings.IndexAny(text, "eE"); len(text) > 32 || i >= 0 && len(text)-i > 4 {
		return false
	}
	q, err := resource.ParseQuantity(text)
	return err == nil && q.Sign() >= 0
}

func isPercentage(text string) bool {
	digits, found := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(digits, 64)
	return found && err == nil && value >= 0 && value <= 100
}

func (r kubeletReview) enforcement() {
	items := r.doc.Get("enforceNodeAllocatable").Items()
	var seen []string
	for _, n := range items {
		r.oneOf(n, "pods", "none", "system-reserved", "kube-reserved", "system-reserved-compressible", "kube-reserved-compressible")
		what := strings.TrimSuffix(n.Value(), "-compressible")
		owner, reserved := strings.CutSuffix(what, "-reserved")
		switch {
		case r.Full():
			return
		case slices.Contains(seen, what):
			r.Fault(n, "%s is listed already; keep one of them", tree.Clip(what))
		case what == "none" && len(items) > 1:
			r.Fault(n, "none must be the only entry")
		case reserved && (owner == "system" || owner == "kube") && !r.given(owner+"ReservedCgroup", what+"-cgroup"):
			r.Fault(n, "needs %sReservedCgroup", owner)
		}
		seen = append(seen, what)
	}
	// Left out, the list has pods.
	enforced := r.doc.Get("enforceNodeAllocatable") == nil || len(seen) > 0 && seen[0] != "none"
	if n := r.doc.Get("cgroupsPerQOS"); n.Value() == "false" && enforced && flagValues(r.flags, "enforce-node-allocatable") == nil {
		r.Fault(n, "needs enforceNodeAllocatable: [none]")
	}
}

func (r kubeletReview) reserves() {
	for _, n := range slices.Concat(entries(r.doc.Get("systemReserved")), entries(r.doc.Get("kubeReserved"))) {
		if size, huge := strings.CutPrefix(n.Key, "hugepages-"); !huge || !isQuantity(size) || r.Minor < 38 {
			r.oneOf(n.With(tree.String, n.Key), "cpu", "memory", "ephemeral-storage", "pid")
		}
		if !isQuantity(n.Text) {
			r.Fault(n, "must be an amount, such as 500m or 1Gi")
		}
	}
	if n := r.doc.Get("reservedSystemCPUs"); !n.Absent() {
		// The parser lists each CPU of a range.
		long := slices.ContainsFunc(strings.FieldsFunc(n.Text, func(c rune) bool { return c == ',' || c == '-' }), func(cpu string) bool { return len(cpu) > 4 })
		if long || len(n.Text) > 1024 {
			r.Fault(n, "must list at most 1,024 characters' worth of CPUs, each below 10,000")
		} else if _, err := cpuset.Parse(n.Text); err != nil {
			r.Fault(n, "must list CPUs, as 0-3,8")
		}
		if !r.doc.Get("systemReservedCgroup").Absent() || !r.doc.Get("kubeReservedCgroup").Absent() {
			r.Fault(n, "cannot be set beside systemReservedCgroup or kubeReservedCgroup")
		}
	}
	for _, numaNode := range r.doc.Get("reservedMemory").Items() {
		for _, n := range entries(numaNode.Get("limits")) {
			if n.Key != "memory" && !strings.HasPrefix(n.Key, "hugepages-") || n.Value() == "0" {
				r.Fault(n, "must reserve more than 0 of memory, or of hugepages-SIZE")
			}
		}
	}
}

func (r kubeletReview) evictions() {
	signal := func(n *tree.Node) {
		r.oneOf(n.With(tree.String, n.Key), "memory.available", "allocatableMemory.available", "pid.available", "nodefs.available",
			"nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree")
	}
	for _, table := range []string{"evictionHard", "evictionSoft", "evictionMinimumReclaim"} {
		for _, n := range entries(r.doc.Get(table)) {
			signal(n)
			if !isPercentage(n.Text) && (!isQuantity(n.Text) || n.Text == "0" && table != "evictionMinimumReclaim") {
				r.Fault(n, "must be an amount above 0, such as 500Mi, or a share, such as 10%%")
			}
		}
	}
	periods := r.doc.Get("evictionSoftGracePeriod")
	for _, n := range entries(periods) {
		signal(n)
		if duration(n, -1) < 0 && n.Text != "0s" && n.Text != "0" {
			r.Fault(n, "must be a duration with a unit, such as 30s or 5m")
		}
	}
	for _, n := range entries(r.doc.Get("evictionSoft")) {
		// These two switch the threshold off.
		if n.Text != "0%" && n.Text != "100%" && !r.Full() && periods.Get(n.Key) == nil && flagValues(r.flags, "eviction-soft-grace-period") == nil {
			r.Fault(n, "needs the same key in evictionSoftGracePeriod")
		}
	}
}
