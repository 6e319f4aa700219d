package delay

import (
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachFrameIsHeldFromItsOwnArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hold, gap = 25 * time.Millisecond, time.Millisecond
		from, sender := io.Pipe()
		receiver, to := io.Pipe()
		go func() { _ = carry(from, to, hold) }()
		start := time.Now()
		go func() {
			defer sender.Close()
			for i := range byte(100) {
				_, _ = sender.Write([]byte{i})
				time.Sleep(gap)
			}
		}()
		frame := make([]byte, 8)
		for i := range byte(100) {
			n, err := receiver.Read(frame)
			if at := time.Since(start); err != nil || n != 1 || frame[0] != i || at != hold+time.Duration(i)*gap {
				t.Errorf("frame %d: got %v after %s, %v", i, frame[:n], at, err)
			}
		}
	})
}
