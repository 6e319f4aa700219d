package relay

import (
	"errors"
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func TestAFurtherCopyNeverFillsADiskOrCostsAnEviction(t *testing.T) {
	for _, c := range []struct {
		free, room int64
		fits       bool
	}{{500, 350, true}, {500, 351, false}, {140, 40, true}, {140, 41, false}, {90, 90, true}, {90, 91, false}, {0, 0, true}, {101, 10, true}, {101, 11, false}, {5, 6, false}} {
		if got := hasRoom(unix.Statfs_t{Blocks: 1000, Bavail: uint64(c.free), Frsize: 1}, c.room); got != c.fits {
			t.Errorf("%d of 1000 are free, and %d needed: got %t", c.free, c.room, got)
		}
	}
}

func TestWorkIsGivenUpOnlyOnceNothingMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pieces = 9
		s, order := &spool{files: map[string]*os.File{}}, Order{Size: 2 * pieces, Folder: t.TempDir()}
		content, source := io.Pipe()
		defer source.Close()
		go func() {
			for range pieces {
				time.Sleep(stuckLimit * 2 / 3)
				_, _ = source.Write([]byte{0})
			}
		}()
		if err := s.unlessStuck(func() error { return s.take(order, content) }); !errors.Is(err, errStuck) || s.moved.Load() != pieces {
			t.Errorf("after %d bytes of %d: %v", s.moved.Load(), pieces, err)
		}
	})
}
