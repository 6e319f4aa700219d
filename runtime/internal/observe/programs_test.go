package observe

import (
	"debug/elf"
	"encoding/binary"
	"testing"
)

// program has one segment that ends at 3,000 bytes, and a table of sections that ends at 4,000.
func program(t testing.TB, sections uint16) []byte {
	header := elf.Header64{Phoff: 64, Phnum: 1, Phentsize: 56, Shoff: 3360, Shnum: sections, Shentsize: 64}
	copy(header.Ident[:], elf.ELFMAG)
	head, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{header, elf.Prog64{Off: 1000, Filesz: 2000}})
	if err != nil {
		t.Fatal(err)
	}
	return head
}

func TestAProgramIsWholeOnlyIfAllThatItsHeadersDescribeIsThere(t *testing.T) {
	for name, c := range map[string]struct {
		size uint64
		head []byte
		want bool
	}{
		"whole":                      {4000, program(t, 10), true},
		"without sections":           {3000, program(t, 0), true},
		"a script":                   {20, []byte("#!/bin/sh\nexec crun\n"), true},
		"emptied":                    {0, nil, false},
		"text":                       {9, []byte("precious\n"), false},
		"zeros":                      {4000, make([]byte, 1024), false},
		"cut within its sections":    {3999, program(t, 10), false},
		"cut within a segment":       {2999, program(t, 0), false},
		"cut within its own headers": {100, program(t, 0)[:100], false},
	} {
		if got := wholeProgram(c.size, c.head); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func FuzzWholeProgram(f *testing.F) {
	f.Add(uint64(4000), program(f, 10))
	f.Fuzz(func(t *testing.T, size uint64, head []byte) {
		if wholeProgram(size/2, head) && !wholeProgram(size, head) {
			t.Error("only the shorter file passes")
		}
	})
}
