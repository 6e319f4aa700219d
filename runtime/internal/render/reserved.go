package render

import "fmt"

// Size is a host's.
type Size struct{ CPUs, MemoryMiB int }

// Reserved is what a host keeps from its pods, for kubelet, containerd and the system.
type Reserved struct{ MilliCPUs, MemoryMiB int }

func (r Reserved) String() string { return fmt.Sprintf("%dm CPU and %d MiB", r.MilliCPUs, r.MemoryMiB) }

// Reserve gives nothing if the size is unknown, or the settings leave it to the user. A master gets no more than a
// worker, since its control plane counts among the pods.
func (h Hardening) Reserve(s Size) Reserved {
	if !h.Reserves || s.CPUs == 0 || s.MemoryMiB == 0 {
		return Reserved{}
	}
	// Each step lies between two usual sizes, so that a new kernel, which reports a little more or less, changes nothing.
	r, limit := Reserved{MilliCPUs: min(60+20*s.CPUs, 400), MemoryMiB: 4096}, 2304
	for _, memory := range []int{256, 512, 768, 1024, 1536, 2048, 3072} {
		if s.MemoryMiB < limit {
			r.MemoryMiB = memory
			break
		}
		limit *= 2
	}
	return r
}

// Reserved is this host's.
func (v view) Reserved() Reserved { return v.Pool().Reserve(v.Node.Size) }
