//go:build unix

package op_test

import (
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/installer/installer/runtime/internal/plan"
)

func BenchmarkPlan(b *testing.B) {
	for _, s := range scaledApplies() {
		b.Run(s.name, func(b *testing.B) {
			w := s.start(nil, b)
			for _, hosts := range []int{500, 5000} {
				b.Run(fmt.Sprint(hosts), func(b *testing.B) {
					l := s.observe(w, hosts)
					var p *plan.Plan
					b.ReportAllocs()
					peak, began := watchHeap(), cpuTime(b)
					for b.Loop() {
						p = l.plan(b)
					}
					b.ReportMetric((cpuTime(b)-began).Seconds()/float64(b.N), "cpu-s/op")
					b.ReportMetric(float64(peak())/1e6, "peak-heap-MB")
					s.check(b, p, hosts)
				})
			}
		})
	}
}

// watchHeap samples the heap, with the snapshot and the garbage in it, until it is asked for the highest sample.
func watchHeap() (peak func() uint64) {
	debug.FreeOSMemory()
	var highest uint64
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for {
			metrics.Read(sample)
			highest = max(highest, sample[0].Value.Uint64())
			select {
			case <-done:
				return
			case <-time.After(2 * time.Millisecond):
			}
		}
	})
	return func() uint64 {
		close(done)
		watching.Wait()
		return highest
	}
}

// cpuTime is that of the whole process, the garbage collector's included. Unlike the clock, it holds on a busy machine.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
