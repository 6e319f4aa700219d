package observe

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
)

// wholeProgram judges a program by its size and its first bytes: all that its ELF headers describe must be within the file.
// That finds one which was emptied, cut short or replaced by text, without reading it all in every run.
func wholeProgram(size uint64, head []byte) bool {
	if bytes.HasPrefix(head, []byte("#!")) {
		return true // A site may wrap a program in a script.
	}
	var header elf.Header64
	if _, err := binary.Decode(head, binary.LittleEndian, &header); err != nil || !bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		return false
	}
	within := func(offset, length uint64) bool { return length == 0 || offset <= size && length <= size-offset }
	segments := head[min(header.Phoff, uint64(len(head))):]
	for range header.Phnum {
		var segment elf.Prog64
		n, err := binary.Decode(segments, binary.LittleEndian, &segment)
		if err != nil {
			break // The rest is beyond the bytes that the probe sent.
		}
		if !within(segment.Off, segment.Filesz) {
			return false
		}
		segments = segments[n:]
	}
	return within(header.Phoff, uint64(header.Phnum)*uint64(header.Phentsize)) && within(header.Shoff, uint64(header.Shnum)*uint64(header.Shentsize))
}
