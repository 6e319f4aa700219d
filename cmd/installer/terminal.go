package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/installer/installer/pkg/remote"
)

type color int

const (
	red    color = 31
	yellow color = 33
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func colorful(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func size(w io.Writer) (cols, rows int) {
	if file, ok := w.(*os.File); ok {
		cols, rows, _ = term.GetSize(int(file.Fd())) // Zeros make the view assume a size.
	}
	return cols, rows
}

// paint colours text that is bound for standard error.
func (a *app) paint(c color, text string) string {
	if !colorful(a.stderr) {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", c, text)
}

// interactive says whether someone can be asked.
func (a *app) interactive() bool {
	file, ok := a.stdin.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// prompt shows a question and waits for read, or for a signal, after which the terminal is as it was.
func (a *app) prompt(question string, read func(*os.File) (string, error)) (answer string, err error) {
	in := a.stdin.(*os.File)
	a.view.Pause(func() {
		if state, err := term.GetState(int(in.Fd())); err == nil {
			defer func() { _ = term.Restore(int(in.Fd()), state) }() // Nothing more can be done for the terminal.
		}
		fmt.Fprint(a.stderr, remote.Clean(question))
		type reply struct {
			text string
			err  error
		}
		replies := make(chan reply, 1)
		go func() {
			text, err := read(in)
			replies <- reply{text, err}
		}()
		select {
		case r := <-replies:
			answer, err = r.text, r.err
		case <-a.ctx.Done():
			fmt.Fprintln(a.stderr)
			err = errors.New("interrupted")
		}
	})
	return answer, err
}

func (a *app) askSecret(question string) (string, error) {
	return a.prompt(question, func(in *os.File) (string, error) {
		secret, err := term.ReadPassword(int(in.Fd()))
		fmt.Fprintln(a.stderr)
		return string(secret), err
	})
}

func (a *app) ask(question string) (string, error) {
	return a.prompt(question, func(in *os.File) (string, error) {
		line, err := bufio.NewReader(in).ReadString('\n')
		return strings.TrimSpace(line), err
	})
}
