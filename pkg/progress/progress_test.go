package progress

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := "testdata/" + name + ".golden"
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || got != string(want) {
		t.Errorf("%s differs (%v); got:\n%s", path, err, got)
	}
}

func at(seconds int) time.Time { return time.Unix(1e9+int64(seconds), 0) }

func scene(workers int, text string) *state {
	s := &state{started: at(0)}
	s.nextStage("Prepare the hosts"+text, at(50))
	download := s.start("downloads", "registry.k8s.io/kube-controller-manager:v1.37.2 (amd64)", at(51))
	download.transfer.advance(5e6, 30e6, at(51))
	download.transfer.advance(24e6, 30e6, at(74))
	s.start("downloads", "runc", at(52))
	upload := s.start("m1 (192.0.2.11)", "upload images"+text, at(70))
	upload.transfer.advance(0, 180e6, at(70))
	upload.transfer.advance(112e6, 180e6, at(74))
	s.start("m2 (192.0.2.12)", "start etcd", at(60)).detail = "waiting for a leader: 1 of 3 members answer" + text
	s.start("m3 (192.0.2.13)", "start kubelet", at(55)).end(nil, at(58))
	s.start("東京-1"+text, "join", at(55)).end(context.Canceled, at(58))
	for i := range workers {
		st := s.start(fmt.Sprintf("w%d", i+1), "install containerd", at(61+i%9))
		if i == workers-1 {
			st.end(errors.New("no space left on device\n  free some"), at(72))
		} else if i%2 == 0 {
			st.end(nil, at(72))
		}
	}
	return s
}

func TestFramesLookAsTheyShould(t *testing.T) {
	var got strings.Builder
	for _, c := range []struct{ workers, cols, rows int }{{2, 80, 24}, {2, 120, 24}, {2, 44, 24}, {200, 80, 10}} {
		s := scene(c.workers, "")
		fmt.Fprintf(&got, "%+v\n%s\n%s\n\n", c, strings.Join(frame(s, c.cols, c.rows, at(75), false), "\n"), summary(s, c.cols, at(75), false, false))
	}
	golden(t, "frames", got.String())
}

func FuzzAFrameFitsAnyTerminalWhateverItsText(f *testing.F) {
	for cols := range 130 {
		f.Add(strings.Repeat("界e\u0301👩‍🚀\t\x1b[2J\n", cols%7), uint8(cols), uint8(cols%17))
	}
	f.Fuzz(func(t *testing.T, text string, c, r uint8) {
		s, cols, rows := scene(5, oneLine(text)), int(c)+1, int(r)+2
		lines := frame(s, cols, rows, at(75), true)
		if len(lines) >= rows {
			t.Errorf("%d lines on %d rows", len(lines), rows)
		}
		for _, line := range append(lines, summary(s, cols, at(75), true, true)) {
			if width(clean(line)) >= cols || strings.Contains(line, "\n") {
				t.Errorf("%q does not fit %d columns", line, cols)
			}
		}
		if got := oneLine(text); !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Errorf("%q is not clean", got)
		}
	})
}

func TestEscapeCodesAreStripped(t *testing.T) {
	for _, code := range []string{
		"\x1b[1;31m", "\u009b2J", "\x1b]0;title\a", "\x1b]52;c;eA==\x1b\\", "\x1bPq\x1b\\", "\x1bc", "\x1b(0", "\b\x00", "\u202e",
	} {
		if got := clean("a" + code + "b"); got != "ab" {
			t.Errorf("%q left %q", code, got)
		}
	}
}

// pass moves the test's fake clock.
func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func TestPlainLinesMentionOnlyWhatLastsOrEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		v := New(&out, Options{Color: true})
		v.Stage("Prepare \x1b[31mthe hosts")
		v.Start("m1", "probe").End(nil)
		upload, wait := v.Start("m1", "upload"), v.Start("cluster", "check DNS")
		upload.Bytes(0, 80e6)
		upload.Bytes(20e6, 80e6)
		wait.Detail("0 of 2\npods are ready")
		pass(2 * time.Second)
		upload.Bytes(80e6, 80e6)
		upload.End(nil)
		upload.End(errors.New("too late"))
		pass(63 * time.Second)
		wait.End(errors.New("timed out\n  advice"))
		v.Start("w1", "join").End(fmt.Errorf("w1: %w", context.Canceled))
		fmt.Fprint(v, "a log ")
		fmt.Fprint(v, "line\r\nand half a line")
		v.Close()
		v.Close()
		v.Note("after the end")
		golden(t, "plain", out.String())
	})
}

func TestAPromptHasTheTerminalToItselfAndCloseRestoresIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		v := New(&out, Options{Live: true})
		cursorShows := func() bool {
			return strings.LastIndex(out.String(), showCursor) > strings.LastIndex(out.String(), hideCursor)
		}
		v.Stage("One")
		task := v.Start("m1", "probe")
		pass(time.Second)
		v.Pause(func() {
			before := out.Len()
			v.Note("held back")
			pass(time.Second)
			if out.Len() != before || !cursorShows() {
				t.Errorf("during the prompt: %q", out.String()[before-20:])
			}
		})
		if !strings.Contains(out.String(), "held back\r\n") || cursorShows() {
			t.Error("the view did not come back")
		}
		v.Stage("Two")
		v.Close()
		task.End(nil)
		if got := clean(out.String()); !cursorShows() || !strings.Contains(got, "✓ One") || !strings.Contains(got, "! Two  stopped") {
			t.Errorf("got %q", got)
		}
	})
}

func TestUnchangedRowsAreNotDrawnAgain(t *testing.T) {
	var s screen
	var out bytes.Buffer
	s.draw(&out, nil, []string{"same", "old", "gone"}, [2]int{80, 24})
	out.Reset()
	for range 2 {
		s.draw(&out, nil, []string{"same", "new"}, [2]int{80, 24})
	}
	if want := hideCursor + wrapOff + "\r\r\nnew" + eraseRight + "\r\n" + eraseBelow + "\x1b[2A\r" + wrapOn; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestNoLineIsLostAmongManyHosts(t *testing.T) {
	for _, live := range []bool{false, true} {
		var out bytes.Buffer
		var wg sync.WaitGroup
		v := New(&out, Options{Live: live})
		for i := range 200 {
			wg.Go(func() {
				task := v.Start(fmt.Sprint("w", i), "upload")
				task.Bytes(1, 2)
				if i%50 == 0 {
					v.Pause(func() { v.Stage("Next") })
				}
				fmt.Fprintln(v, "logged")
				task.End(nil)
			})
		}
		wg.Wait()
		v.Close()
		if n := strings.Count(out.String(), "logged"); n != 200 {
			t.Errorf("live %v: %d lines", live, n)
		}
	}
}
