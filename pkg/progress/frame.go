package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// palette is true for colour.
type palette bool

const (
	plain, bold, dim         = "", "1", "2"
	red, green, yellow, cyan = "31", "32", "33", "36"
)

// span is text in one style. Styles go on last, so that widths are those of the text.
type span struct{ style, text string }

// row fills all columns but the last, where some terminals wrap, with the time at the right if there is room.
func (p palette) row(cols int, took string, spans ...span) string {
	const timeWidth = 7
	room, timed := cols-1, cols > 3*timeWidth && took != ""
	if timed {
		room -= timeWidth
	}
	var b strings.Builder
	for _, s := range spans {
		text := cut(s.text, room)
		room -= width(text)
		b.WriteString(p.paint(s.style, text))
		if text != s.text {
			break
		}
	}
	if timed {
		b.WriteString(strings.Repeat(" ", max(0, room+timeWidth-len(took))) + p.paint(dim, took))
	}
	return b.String()
}

func (p palette) paint(style, text string) string {
	if !p || style == plain || text == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func mark(s status, age time.Duration) span {
	switch s {
	case failed:
		return span{red, "✗ "}
	case stopped:
		return span{yellow, "! "}
	case done:
		return span{green, "✓ "}
	}
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	return span{cyan, string(spinner[int(age/tick)%len(spinner)]) + " "}
}

// frame draws the live area: fewer lines than rows, each narrower than cols.
func frame(s *state, cols, rows int, now time.Time, p palette) []string {
	if s.empty() {
		return nil
	}
	age := now.Sub(s.started)
	lines := []string{p.row(cols, elapsed(age), mark(running, age), span{bold, cmp.Or(s.stage, "Working")})}
	room := rows - 2
	if room < 1 {
		return lines
	}
	shown := s.lanes
	if len(shown) > room {
		shown = mostUrgent(shown, room-1)
	}
	nameWidth := 0
	for _, l := range s.lanes {
		nameWidth = min(max(nameWidth, width(l.name)), cols/3)
	}
	for _, l := range shown {
		lines = append(lines, laneRow(l, cols, nameWidth, now, age, p))
	}
	if hidden := len(s.lanes) - len(shown); hidden > 0 {
		lines = append(lines, p.row(cols, "", span{dim, fmt.Sprintf("  … and %d more; in all %s", hidden, counts(s.lanes))}))
	}
	return lines
}

// mostUrgent picks failures, then the lanes whose step has run longest, which also keeps rows from jumping about.
func mostUrgent(lanes []*lane, n int) []*lane {
	return slices.SortedStableFunc(slices.Values(lanes), func(a, b *lane) int {
		return cmp.Or(cmp.Compare(a.status(), b.status()), a.shown().started.Compare(b.shown().started))
	})[:n]
}

func counts(lanes []*lane) string {
	var n [done + 1]int
	for _, l := range lanes {
		n[l.status()]++
	}
	var parts []string
	for s, word := range [...]string{failed: "failed", running: "running", stopped: "stopped", done: "done"} {
		if n[s] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n[s], word))
		}
	}
	return strings.Join(parts, ", ")
}

func laneRow(l *lane, cols, nameWidth int, now time.Time, age time.Duration, p palette) string {
	st := l.shown()
	took, detail := l.ended.Sub(l.started), span{dim, "  " + st.detail}
	if st.status == running {
		took = now.Sub(st.started)
	}
	if st.status == failed {
		detail.style = red
	}
	others := ""
	if len(l.running) > 1 {
		others = fmt.Sprintf(" +%d", len(l.running)-1)
	}
	// Indent, mark, gap, time and the last column.
	room := cols - nameWidth - 14 - len(others)
	name, tail := cut(st.name, room), []span(nil)
	switch {
	case st.status == running && st.transfer.underWay():
		name, tail = transferSpans(st, room, now)
	case st.detail != "":
		name, tail = cut(st.name, max(room/2, room-width(detail.text))), []span{detail}
	}
	head := []span{{plain, "  "}, mark(l.status(), age), {plain, pad(l.name, nameWidth) + "  " + name}, {dim, others}}
	return p.row(cols, elapsed(took), append(head, tail...)...)
}

// transferSpans gives the figures a fixed width, so that the bar stands still while they change.
func transferSpans(st *step, room int, now time.Time) (name string, tail []span) {
	const figuresWidth, leastName = len(" 999/999 MB 999 MB/s"), 14
	t := st.transfer
	figures := span{dim, " " + t.figures(now)}
	room -= max(figuresWidth, len(figures.text))
	barWidth := min(room-max(leastName, min(width(st.name), room-9))-1, 20)
	if t.total == 0 || barWidth < 5 {
		return cut(st.name, max(room, leastName)), []span{figures}
	}
	full := min(barWidth, int(float64(t.done)/float64(t.total)*float64(barWidth)))
	return cut(st.name, room-barWidth-1), []span{
		{cyan, " " + strings.Repeat("█", full)}, {dim, strings.Repeat("░", barWidth-full)}, figures,
	}
}

// summary is the one line that a stage leaves behind. A step that still runs when the view closes was stopped.
func summary(s *state, cols int, now time.Time, closing bool, p palette) string {
	worst := done
	var names []string
	for _, l := range s.lanes {
		switch l.status() {
		case failed:
			worst, names = failed, append(names, l.name)
		case stopped:
			worst = min(worst, stopped)
		case running:
			if closing {
				worst = min(worst, stopped)
			}
		}
	}
	var remark span
	switch worst {
	case failed:
		remark = span{red, fmt.Sprintf("  %d failed: %s", len(names), strings.Join(names, ", "))}
	case stopped:
		remark = span{yellow, "  stopped"}
	}
	return p.row(cols, elapsed(now.Sub(s.stageStarted)), mark(worst, 0), span{plain, cmp.Or(s.stage, "Working")}, remark)
}
