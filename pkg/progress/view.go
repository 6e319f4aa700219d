// Package progress shows the steps of many hosts at once: as a live view on a terminal, and as plain lines elsewhere.
package progress

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"time"
)

// Options describes where a View writes.
type Options struct {
	// Live says that the writer is a terminal.
	Live bool
	// Color applies to the live view only.
	Color bool
	// Size is asked before every frame. Without it, or if it gives zeros, the terminal is 80 by 24.
	Size func() (cols, rows int)
}

// View is safe for concurrent use. It strips escape codes from all text. Until Close, whatever else goes to the
// same terminal must go through Note, Write or Pause.
type View struct {
	opts    Options
	stop    chan struct{}
	stopped sync.WaitGroup
	prompt  sync.Mutex // one Pause at a time

	mu             sync.Mutex
	out            io.Writer
	screen         screen
	state          state
	held           []string // lines that wait for a pause to end
	unfinished     []byte   // what Write got after the last newline
	paused, closed bool
}

const tick = 100 * time.Millisecond

// New starts a View, which must be closed.
func New(w io.Writer, opts Options) *View {
	now := time.Now()
	v := &View{opts: opts, out: w, stop: make(chan struct{}), state: state{started: now, stageStarted: now}}
	v.stopped.Go(func() {
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		for {
			select {
			case <-v.stop:
				return
			case <-ticker.C:
				v.refresh()
			}
		}
	})
	return v
}

func (v *View) refresh() {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.paused || v.closed:
	case v.opts.Live:
		v.print()
	default:
		v.print(v.state.reminders(time.Now())...)
	}
}

func (v *View) size() (cols, rows int) {
	if v.opts.Size != nil {
		cols, rows = v.opts.Size()
	}
	if cols <= 0 || rows <= 0 {
		return 80, 24
	}
	return cols, rows
}

// print writes lines that stay, and brings the live area below them up to date, in a single write.
func (v *View) print(lines ...string) {
	if v.paused {
		v.held = append(v.held, lines...)
		return
	}
	var buf bytes.Buffer
	if v.opts.Live {
		var area []string
		cols, rows := v.size()
		if !v.closed {
			area = frame(&v.state, cols, rows, time.Now(), palette(v.opts.Color))
		}
		v.screen.draw(&buf, lines, area, [2]int{cols, rows})
	} else {
		for _, line := range lines {
			buf.WriteString(line + "\n")
		}
	}
	v.send(buf.Bytes())
}

// send drops errors: a lost terminal is no reason to stop changing a cluster half-way.
func (v *View) send(data []byte) {
	if len(data) > 0 {
		_, _ = v.out.Write(data)
	}
}

// Stage ends the current stage and begins the next. Steps that still run move along.
func (v *View) Stage(title string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	lines := v.summary(now)
	v.state.nextStage(oneLine(title), now)
	if !v.opts.Live {
		lines = []string{v.state.stamp(now) + "== " + v.state.stage}
	}
	v.print(lines...)
}

func (v *View) summary(now time.Time) []string {
	if !v.opts.Live || v.state.empty() {
		return nil
	}
	cols, _ := v.size()
	return []string{summary(&v.state, cols, now, v.closed, palette(v.opts.Color))}
}

// Note prints text that stays, above the live area. It is never cut short.
func (v *View) Note(text string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.print(cleanLines(text)...)
}

// Write prints each whole line as a note.
func (v *View) Write(p []byte) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unfinished = append(v.unfinished, p...)
	if end := bytes.LastIndexByte(p, '\n'); end >= 0 {
		v.print(cleanLines(string(v.unfinished[:len(v.unfinished)-len(p)+end+1]))...)
		v.unfinished = slices.Clone(p[end+1:])
	}
	return len(p), nil
}

// Pause hides the live area while prompt runs, and holds notes back until it returns, so prompt must write to
// the terminal itself. Pauses take turns and cannot be nested.
func (v *View) Pause(prompt func()) {
	v.prompt.Lock()
	defer v.prompt.Unlock()
	v.mu.Lock()
	var buf bytes.Buffer
	v.screen.draw(&buf, nil, nil, v.screen.size)
	v.send(buf.Bytes())
	v.paused = true
	v.mu.Unlock()
	defer func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.resume()
	}()
	prompt()
}

func (v *View) resume(lines ...string) {
	lines = append(v.held, lines...)
	v.paused, v.held = false, nil
	v.print(lines...)
}

// Close ends the last stage and gives the cursor back. Notes still print afterwards, and closing again does nothing.
func (v *View) Close() {
	defer v.stopped.Wait()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return
	}
	v.closed = true
	close(v.stop)
	var lines []string
	if len(v.unfinished) > 0 {
		lines, v.unfinished = cleanLines(string(v.unfinished)), nil
	}
	v.resume(append(lines, v.summary(time.Now())...)...)
}

// Task is one step of one lane.
type Task struct {
	view *View
	step *step
}

// Start begins a step. A lane is one row of the live view, and may run several steps at once.
func (v *View) Start(lane, step string) *Task {
	v.mu.Lock()
	defer v.mu.Unlock()
	return &Task{v, v.state.start(oneLine(lane), oneLine(step), time.Now())}
}

// Bytes reports a transfer, cheaply enough for every packet. total is 0 or less if unknown.
func (t *Task) Bytes(done, total int64) {
	t.view.mu.Lock()
	defer t.view.mu.Unlock()
	t.step.transfer.advance(done, total, time.Now())
}

// Detail says what the step waits for.
func (t *Task) Detail(text string) {
	text = oneLine(text)
	t.view.mu.Lock()
	defer t.view.mu.Unlock()
	t.step.detail = text
}

// End finishes the step, and shows the first line of err. context.Canceled counts as stopped, not as failed.
// Only the first call counts.
func (t *Task) End(err error) {
	v := t.view
	v.mu.Lock()
	defer v.mu.Unlock()
	if now := time.Now(); t.step.end(err, now) && !v.opts.Live {
		v.print(v.state.endLine(t.step, now))
	}
}
