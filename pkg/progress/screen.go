package progress

import (
	"bytes"
	"fmt"
	"slices"
)

const (
	hideCursor, showCursor = "\x1b[?25l", "\x1b[?25h"
	wrapOff, wrapOn        = "\x1b[?7l", "\x1b[?7h"
	eraseRight, eraseBelow = "\x1b[K", "\x1b[J"
)

// screen knows what the terminal shows. Between draws the cursor rests on the live area's first line, where it
// stays however a resize rewraps the lines below.
type screen struct {
	area []string
	size [2]int
}

// draw prints notes and replaces the live area. It overwrites only the lines that changed, which avoids flicker.
func (s *screen) draw(buf *bytes.Buffer, notes, area []string, size [2]int) {
	old, resized := s.area, size != s.size
	s.area, s.size = area, size
	if len(notes) == 0 && slices.Equal(old, area) && (!resized || len(old) == 0) {
		return
	}
	if len(old) > 0 && (len(notes) > 0 || len(area) == 0 || resized) {
		// The first line is erased apart: tmux copies the screen to its history on an erase from the top corner.
		buf.WriteString("\r" + eraseRight + "\x1b[C" + eraseBelow + "\r")
		if len(area) == 0 {
			buf.WriteString(showCursor)
		}
		old = nil
	}
	for _, note := range notes {
		buf.WriteString(note + "\r\n")
	}
	if len(area) == 0 {
		return
	}
	// Wrapping is off in case the terminal finds a character wider than we do.
	buf.WriteString(hideCursor + wrapOff + "\r")
	for i, line := range area {
		if i > 0 {
			buf.WriteString("\r\n")
		}
		if i >= len(old) || line != old[i] {
			buf.WriteString(line + eraseRight)
		}
	}
	up := len(area) - 1
	if len(area) < len(old) {
		buf.WriteString("\r\n" + eraseBelow)
		up++
	}
	if up > 0 {
		fmt.Fprintf(buf, "\x1b[%dA", up)
	}
	buf.WriteString("\r" + wrapOn)
}
