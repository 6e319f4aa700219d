package progress

import (
	"fmt"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/installer/installer/internal/printable"
)

// clean leaves no character that could move the cursor or reorder text, but for newlines and tabs.
// Other breaks become spaces, so that the words around them stay apart.
func clean(text string) string { return printable.Clean(breaks.Replace(text)) }

var breaks = strings.NewReplacer("\r\n", "\n", "\r", " ", "\u2028", " ", "\u2029", " ")

func cleanLines(text string) []string {
	return strings.Split(strings.TrimSuffix(clean(text), "\n"), "\n")
}

func oneLine(text string) string { return strings.Join(strings.Fields(clean(text)), " ") }

// cells measures alike in every locale.
func cells() *runewidth.Condition { return &runewidth.Condition{StrictEmojiNeutral: true} }

func width(text string) int { return cells().StringWidth(text) }

func cut(text string, room int) string {
	if room <= 0 {
		return ""
	}
	return cells().Truncate(text, room, "…")
}

func pad(text string, room int) string { return cells().FillRight(cut(text, room), room) }

func elapsed(d time.Duration) string {
	switch s := int(d.Seconds()); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Truncate(time.Second/10).Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", s)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	default:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	}
}

func megabytes(n float64) string {
	if n < 9.95e6 {
		return fmt.Sprintf("%.1f", n/1e6)
	}
	return fmt.Sprintf("%.0f", n/1e6)
}

func (t transfer) figures(now time.Time) string {
	text := megabytes(float64(t.done))
	if t.total > 0 {
		text += "/" + megabytes(float64(t.total))
	}
	text += " MB"
	if d := now.Sub(t.started); d >= 2*tick {
		text += " " + megabytes(float64(t.done-t.from)/d.Seconds()) + " MB/s"
	}
	return text
}
