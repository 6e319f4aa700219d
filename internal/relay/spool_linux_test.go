package relay

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestAFurtherCopyNeverFillsADiskOrCostsAnEviction(t *testing.T) {
	for _, c := range []struct {
		free, room int64
		fits       bool
	}{{500, 350, true}, {500, 351, false}, {140, 40, true}, {140, 41, false}, {90, 90, true}, {90, 91, false}, {0, 0, true}} {
		if got := hasRoom(unix.Statfs_t{Blocks: 1000, Bavail: uint64(c.free), Frsize: 1}, c.room); got != c.fits {
			t.Errorf("%d of 1000 are free, and %d needed: got %t", c.free, c.room, got)
		}
	}
}
