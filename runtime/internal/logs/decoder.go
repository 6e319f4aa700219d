package logs

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/internal/printable"
)

const (
	// longestLine bounds what is held back of a line that does not end.
	longestLine = 1 << 20
	// stamp has one width, so that the lines of several hosts can be sorted.
	stamp = "2006-01-02T15:04:05.000000Z"
)

// decoder turns the output of logs.sh into lines for people.
type decoder struct {
	// mu is for a write that is still under way when a cancelled command returns.
	mu  sync.Mutex
	out io.Writer
	// source is the first word of the first line, and pod the one whose lines follow.
	source, pod string
	since       time.Time
	pending     []byte
	// begun has, by stream, the start of a line that containerd has split.
	begun map[string]string
}

func (d *decoder) Write(data []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending = append(d.pending, data...)
	var text strings.Builder
	for {
		line, rest, whole := bytes.Cut(d.pending, []byte("\n"))
		if !whole && len(line) < longestLine {
			break
		}
		text.WriteString(d.decode(string(line)))
		d.pending = rest
	}
	return len(data), d.emit(text.String())
}

func (d *decoder) end() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := d.decode(string(d.pending))
	if d.source == "@none" {
		return ErrNone
	}
	return d.emit(last + d.unfinished())
}

func (d *decoder) emit(text string) error {
	if text == "" {
		return nil
	}
	_, err := io.WriteString(d.out, printable.Clean(text))
	return err
}

// decode gives the lines that this one completes.
func (d *decoder) decode(line string) string {
	word, rest, _ := strings.Cut(line, " ")
	switch {
	case line == "":
		return ""
	case d.source == "":
		seconds, _ := strconv.ParseInt(rest, 10, 64) // The journal has done its own choosing.
		d.source, d.since, d.begun = word, time.Unix(seconds, 0), map[string]string{}
		return ""
	case d.source != "@pods":
		return line + "\n"
	case word == "@pod" && rest == d.pod:
		return ""
	case word == "@pod":
		// No pod can write this, since containerd starts each line with its time.
		unfinished := d.unfinished()
		d.pod = rest
		return unfinished
	}
	written, err := time.Parse(time.RFC3339Nano, word)
	stream, rest, _ := strings.Cut(rest, " ")
	tag, text, _ := strings.Cut(rest, " ")
	if err != nil || stream != "stdout" && stream != "stderr" {
		return line + "\n"
	}
	if written.Before(d.since) {
		return ""
	}
	if d.begun[stream] == "" {
		d.begun[stream] = written.UTC().Format(stamp) + " " + d.pod + ": "
	}
	text = d.begun[stream] + text
	if tag == "P" && len(text) < longestLine {
		d.begun[stream] = text
		return ""
	}
	delete(d.begun, stream)
	return text + "\n"
}

// unfinished gives the lines that a container did not end, which may be its last.
func (d *decoder) unfinished() (lines string) {
	for _, stream := range []string{"stdout", "stderr"} {
		if d.begun[stream] != "" {
			lines += d.begun[stream] + "\n"
		}
	}
	clear(d.begun)
	return lines
}
