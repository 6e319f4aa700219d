package logs

import (
	"strings"
	"testing"

	"github.com/installer/installer/internal/printable"
)

const sample = "@pods 1000\n\n@pod etcd-m1\n1970-01-01T00:16:39.9Z stderr F too old\n" +
	"1970-01-01T02:16:40.5+02:00 stderr P one \n1970-01-01T00:16:41Z stdout F @pod \x1b]0;title\x07\x1b[31mtwo\r\n" +
	"\n@pod etcd-m1\n1970-01-01T00:16:42Z stderr F line\n1970-01-01T00:16:43Z stderr P cut off\n@pod etcd-m2\nnot containerd's"

func decoded(pieces ...string) string {
	var out strings.Builder
	d := &decoder{out: &out}
	for _, piece := range pieces {
		_, _ = d.Write([]byte(piece))
	}
	_ = d.end()
	return out.String()
}

func TestPodsLinesAreJoinedAndGivenInUTC(t *testing.T) {
	const want = "1970-01-01T00:16:41.000000Z etcd-m1: @pod two\n1970-01-01T00:16:40.500000Z etcd-m1: one line\n" +
		"1970-01-01T00:16:43.000000Z etcd-m1: cut off\n"
	if got := decoded(sample); len(got) != len(want+"not containerd's\n") || !strings.HasPrefix(got, want) {
		t.Errorf("got:\n%s", got)
	}
}

func FuzzOutputIsPrintableHoweverItArrives(f *testing.F) {
	f.Add(sample, uint(40))
	f.Add("@journal\na\x1b[2Jb\u202e\n@none", uint(11))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		cut %= uint(len(text) + 1)
		if whole := decoded(text); whole != printable.Clean(whole) || whole != decoded(text[:cut], text[cut:]) {
			t.Errorf("got %q", whole)
		}
	})
}
