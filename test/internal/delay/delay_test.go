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
		go func() { _ = carry(from, to, hold, 0) }()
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

func TestTheDelayIsAddedToTheTimeOfSending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hold = 15 * time.Millisecond
		from, sender := io.Pipe()
		receiver, to := io.Pipe()
		go func() { _ = carry(from, to, hold, 100) }()
		start := time.Now()
		go func() {
			defer sender.Close()
			for range 50 {
				_, _ = sender.Write(make([]byte, tapHeader+perMillisecond))
			}
		}()
		frame := make([]byte, largestFrame)
		for i := range time.Duration(50) {
			if _, err := receiver.Read(frame); err != nil || time.Since(start) != hold+(i+1)*time.Millisecond {
				t.Errorf("frame %d: came after %s, %v", i, time.Since(start), err)
			}
		}
	})
}
