package remote

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sync/errgroup"
)

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// hold starts a command that lasts until the returned function closes its input.
func hold(ctx context.Context, h *Host) (finish func() error) {
	stdin, release := io.Pipe()
	stdout, printed := io.Pipe()
	result := make(chan error, 1)
	go func() {
		result <- h.Run(ctx, Command{Args: sh("echo; cat").Args, Stdin: stdin, Stdout: printed})
		_ = printed.Close()
	}()
	_, _ = bufio.NewReader(stdout).ReadString('\n')
	return func() error { _ = release.Close(); return <-result }
}

func TestOnlyTheCommandsOwnOutputIsRead(t *testing.T) {
	w := newWorld(t)
	h := w.host(w.serve(&server{startUp: "printf 'motd'; printf 'oops' >&2; umask 077; cd /tmp"}))
	var stderr bytes.Buffer
	c := sh(`echo "$(umask) $PWD $LC_ALL $PATH"; printf mine >&2`)
	c.Stderr = &stderr
	out, err := h.Output(t.Context(), c)
	w.ok(err)
	if string(out) != "0022 / C "+rootPath+"\n" || stderr.String() != "mine" {
		t.Errorf("got %q and %q", out, &stderr)
	}
	if h.Peer().String() != "127.0.0.1" {
		t.Errorf("the peer is %v", h.Peer())
	}
}

func TestAFailedCommandGivesItsCodeAndCleanLastLines(t *testing.T) {
	w := newWorld(t)
	h := w.host(w.serve(&server{}))
	for script, want := range map[string]ExitError{
		`printf '\033[31mred\033[0m\r\n' >&2; exit 3`: {3, "red"},
		`echo uncaptured; exit 255`:                   {255, "uncaptured"},
		`kill $$`:                                     {143, ""},
	} {
		err := h.Run(t.Context(), sh(script))
		if got, ok := errors.AsType[*ExitError](err); !ok || *got != want {
			t.Errorf("%s: got %v, want %v", script, err, want)
		}
	}
}

func TestCommandsThatCannotBeSentAreRefused(t *testing.T) {
	w := newWorld(t)
	s := w.serve(&server{})
	h := w.host(s)
	for word, args := range map[string][]string{"empty": nil, "NUL": {"echo", "a\x00"}, "limit": {"echo", strings.Repeat("x", maxLine)}} {
		w.wantErr(h.Run(t.Context(), Command{Args: args}), nil, word)
	}
	w.count("commands", &s.execs, 0)
}

func TestRunEndsWithTheProcessOrWithAFaultInItsStreams(t *testing.T) {
	w := newWorld(t)
	h := w.host(w.serve(&server{}))
	blocked, release := io.Pipe()
	defer release.Close()
	w.ok(h.Run(t.Context(), Command{Args: []string{"true"}, Stdin: blocked}))

	broken := errors.New("broken")
	w.wantErr(h.Run(t.Context(), Command{Args: []string{"cat"}, Stdin: iotest.ErrReader(broken)}), broken)
	full := writerFunc(func([]byte) (int, error) { return 0, broken })
	w.wantErr(h.Run(t.Context(), Command{Args: []string{"yes"}, Stdout: full}), broken)
}

// onOutput runs a command that never ends by itself, and acts once it has started.
func onOutput(ctx context.Context, h *Host, act func()) error {
	c := sh("echo; exec cat")
	stdin, release := io.Pipe()
	defer release.Close()
	c.Stdin, c.Stdout = stdin, writerFunc(func(p []byte) (int, error) { act(); return len(p), nil })
	return h.Run(ctx, c)
}

func TestCancellingEndsTheSessionButNotTheConnection(t *testing.T) {
	w := newWorld(t)
	s := w.serve(&server{})
	h := w.host(s)
	ctx, cancel := context.WithCancel(t.Context())
	w.wantErr(onOutput(ctx, h, cancel), context.Canceled)
	w.ok(h.Run(t.Context(), sh("true")))
	w.count("connections", &s.connections, 1)
}

func TestALostConnectionFailsTheCommandAndTheNextOneRedials(t *testing.T) {
	w := newWorld(t)
	s := w.serve(&server{})
	h := w.host(s)
	w.wantErr(onOutput(t.Context(), h, s.cut), ErrUnreachable)
	w.ok(h.Run(t.Context(), sh("true")))
	w.count("commands", &s.execs, 2)
	w.ok(h.dialer.Close())
	w.wantErr(h.Connect(t.Context()), errClosed)
}

func TestASilentPeerIsNoticed(t *testing.T) {
	w := newWorld(t)
	s := w.serve(&server{})
	h := w.host(s)
	h.dialer.heartbeat = 200 * time.Millisecond
	w.wantErr(onOutput(t.Context(), h, func() { s.frozen.Store(true) }), ErrUnreachable, "stopped answering")
}

func TestCommandsShareFewSessionsWithALastingOne(t *testing.T) {
	for limit, connections := range map[int32]int32{1: 2, 2: 1, 3: 1} {
		w := newWorld(t)
		s := w.serve(&server{maxSessions: limit})
		h := w.host(s)
		finish := hold(t.Context(), h)
		var all errgroup.Group
		for range 12 {
			all.Go(func() error { return h.Run(t.Context(), sh("true")) })
		}
		w.ok(errors.Join(all.Wait(), finish()))
		w.count(fmt.Sprint("connections under MaxSessions ", limit), &s.connections, connections)
	}
}

// fakeSudo reads a password as sudo does, and logs each one.
const fakeSudo = `#!/bin/sh
dir=${0%/*}
if [ -e "$dir/requiretty" ] && ! (true </dev/tty) 2>/dev/null; then
	echo "sudo: sorry, you must have a tty to run sudo" >&2; exit 1
fi
prompt=
while [ "$1" != -- ]; do
	case $1 in -p) shift; prompt=$1 ;; -S|-H|-n) ;; *) exit 99 ;; esac
	shift
done
shift
while [ -e "$dir/password" ]; do
	[ -n "$prompt" ] || { echo "sudo: a password is required" >&2; exit 1; }
	printf 'a lecture\n%s' "$prompt" >&2
	IFS= read -r got || exit 1
	echo >>"$dir/tries"
	[ "$got" != "$(cat "$dir/password")" ] || break
	echo "Sorry, try again." >&2
done
exec "$@"
`

const awkward = `a'b"c $(d) \ !e `

func (w *world) sudoHost(files map[string]string, opts Options, given Target) *Host {
	s := w.serve(&server{bin: filepath.Dir(w.write("bin/sudo", fakeSudo))})
	for name, text := range files {
		w.write("bin/"+name, text)
	}
	given.Address, given.Port, given.User = "127.0.0.1", s.port, "ops"
	return w.dialer(opts).Host(given)
}

func TestBinaryStreamsPassThroughSudoUntouched(t *testing.T) {
	unwanted := func() (string, error) { return "", errors.New("asked for a needless secret") }
	password := map[string]string{"password": awkward}
	for name, c := range map[string]struct {
		files  map[string]string
		opts   Options
		target Target
	}{
		"no password":        {target: Target{SudoPassword: unwanted}},
		"its own password":   {files: password, target: Target{SudoPassword: secret(awkward), Password: unwanted}},
		"the login password": {files: password, target: Target{Password: secret(awkward)}},
		"a prompt":           {files: password, opts: Options{Prompt: func(string) (string, error) { return awkward, nil }}},
		"requiretty":         {files: map[string]string{"password": awkward, "requiretty": ""}, target: Target{Password: secret(awkward)}},
	} {
		t.Run(name, func(t *testing.T) {
			if version, _ := exec.Command("script", "--version").Output(); name == "requiretty" && !bytes.Contains(version, []byte("util-linux")) {
				t.Skip("SKIPPED: needs script from util-linux")
			}
			w := newWorld(t)
			h := w.sudoHost(c.files, c.opts, c.target)
			data := noise(1 << 20)
			var stderr bytes.Buffer
			out, err := h.Output(t.Context(), Command{
				Args:  []string{"sh", "-c", `cat; printf %s "$0" >&2; exit 7`, awkward + "\n"},
				Stdin: bytes.NewReader(data), Stderr: &stderr,
			})
			w.wantErr(err, nil, "exit status 7")
			if !bytes.Equal(out, data) || stderr.String() != awkward+"\n" {
				t.Errorf("got %d bytes and %q", len(out), &stderr)
			}
		})
	}
}

func TestARefusedSudoIsTriedAtMostOnce(t *testing.T) {
	for word, c := range map[string]struct {
		password Secret
		tries    string
	}{"refused the password": {secret("wrong"), "\n"}, "no terminal": {}, "line break": {password: secret("a\nb")}} {
		w := newWorld(t)
		h := w.sudoHost(map[string]string{"password": awkward}, Options{}, Target{SudoPassword: c.password})
		errs := make(chan error)
		for range 5 {
			go func() { errs <- h.Run(t.Context(), sh("true")) }()
		}
		for range 5 {
			w.wantErr(<-errs, ErrLogin, word)
		}
		if tries, _ := os.ReadFile(filepath.Join(w.home, "bin/tries")); string(tries) != c.tries {
			t.Errorf("%s: %d tries", word, len(tries))
		}
	}
}
