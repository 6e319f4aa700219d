package backup

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
)

// pageFile is a bbolt database. Hosts are amd64 or arm64, so it is little-endian.
type pageFile struct {
	*io.SectionReader
	pageSize int64
}

type pageHeader struct {
	ID           uint64
	Flags, Count uint16
	_            uint32
}

type branchEntry struct {
	_     uint64
	Child uint64
}

const (
	branchPage = 1
	leafPage   = 2
)

var errNoTree = errors.New("its pages do not form a tree")

// checkTree makes sure that no page below root leads back to another. bbolt would follow such a loop
// until memory or the stack runs out, and neither can be recovered from.
func (f pageFile) checkTree(ctx context.Context, root uint64) error {
	seen := map[uint64]bool{}
	for todo := []uint64{root}; len(todo) > 0 && ctx.Err() == nil; todo = todo[1:] {
		id := todo[0]
		if seen[id] || id >= uint64(f.Size()/f.pageSize) {
			return errNoTree
		}
		seen[id] = true
		page := io.NewSectionReader(f, int64(id)*f.pageSize, f.Size())
		var header pageHeader
		if err := binary.Read(page, binary.LittleEndian, &header); err != nil || header.ID != id {
			return errNoTree
		}
		if header.Flags == leafPage {
			continue
		}
		entries := make([]branchEntry, header.Count)
		if header.Flags != branchPage || len(entries) == 0 || binary.Read(page, binary.LittleEndian, entries) != nil {
			return errNoTree
		}
		for _, entry := range entries {
			todo = append(todo, entry.Child)
		}
	}
	return ctx.Err()
}
