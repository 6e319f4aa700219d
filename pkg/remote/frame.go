package remote

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"strings"
)

const (
	rootPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// maxLine is under the 128 KiB that Linux allows one argument.
	maxLine = 127 << 10
)

// frame tells a command's output from what start-up files and sudo print
// before it. Its random name is written to both streams just before the
// command takes the shell's place.
type frame string

func newFrame() frame { return frame(rand.Text()) }

// start never appears as such in the command line, which sudo may quote back.
func (f frame) start() string  { return string(f) + ":start\n" }
func (f frame) prompt() string { return string(f) + ":password" }

// script opens the frame and runs its own arguments.
func (f frame) script() string {
	return fmt.Sprintf(`export LC_ALL=C PATH=%s; unset LANGUAGE; umask 022; cd /; `+
		`m=%s; echo "$m:start"; echo "$m:start" >&2; exec "$@"`, rootPath, f)
}

// skip reads up to the start of the frame, calling prompted at each of sudo's
// prompts. It returns the end of what came before.
func (f frame) skip(r *bufio.Reader, prompted func()) (noise string, started bool) {
	start, prompt := []byte(f.start()), []byte(f.prompt())
	var seen []byte
	for {
		c, err := r.ReadByte()
		if err != nil {
			return string(seen), false
		}
		if len(seen) == 4*maxLine {
			seen = append(seen[:0], seen[2*maxLine:]...)
		}
		seen = append(seen, c)
		if before, ok := bytes.CutSuffix(seen, start); ok {
			return string(before), true
		}
		if before, ok := bytes.CutSuffix(seen, prompt); ok {
			seen = append(before, '\n')
			prompted()
		}
	}
}

// lastLines shortens a host's complaint to what fits in an error.
func lastLines(text string) string {
	const maxLines, maxLength = 4, 200
	var lines []string
	for line := range strings.Lines(Clean(text)) {
		// sudo goes on to quote the whole command.
		line, _, quoting := strings.Cut(line, " '/bin/sh -c ")
		if quoting {
			line += " /bin/sh as root"
		}
		line = strings.TrimSpace(line)
		if len(line) > maxLength {
			line = strings.ToValidUTF8(line[:maxLength], "") + "..."
		}
		if line != "" {
			lines = append(lines, line)
		}
		if quoting {
			break
		}
	}
	return strings.Join(lines[max(0, len(lines)-maxLines):], "; ")
}
