package remote

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/installer/installer/internal/shell"
)

const startTimeout = 2 * time.Minute

// process is a command that has started. Its streams hold only its own output,
// and whatever is written to it now is the first that it reads.
type process struct {
	*session
	stdout, stderr *bufio.Reader
}

// start runs args and returns once their frame has opened.
func (h *Host) start(ctx context.Context, args []string, lasting, sudo bool) (*process, error) {
	if len(args) == 0 || args[0] == "" {
		return nil, errors.New("the command is empty")
	}
	f, tty := newFrame(), h.sudo.needsTTY.Load()
	script := "set -- " + quoteAll(args) + "; " + f.script()
	if sudo {
		script = h.sudoScript(f, "/bin/sh -c "+shell.Quote(f.script())+" sh "+quoteAll(args), tty)
	}
	if strings.ContainsRune(script, 0) {
		return nil, errors.New("an argument has a NUL byte in it, which no program can be given")
	}
	line := forAnyShell(script)
	if len(line) > maxLine {
		return nil, fmt.Errorf("the command takes %d bytes once quoted, and the limit is %d; pass the bulk on standard input", len(line), maxLine)
	}
	s, err := h.newSession(ctx, lasting)
	if err != nil {
		return nil, err
	}
	p := &process{s, bufio.NewReader(s), bufio.NewReader(s.Stderr())}
	said, started, err := h.awaitFrame(ctx, p, f, line, sudo)
	if started {
		return p, nil
	}
	s.abandon()
	switch {
	case err != nil:
		return nil, err
	case s.cutShort():
		return nil, s.link.lost()
	case sudo && !namesAnotherUser(said):
		return nil, whySudoFailed(s.link.route, said, tty)
	}
	return nil, fail(ErrLogin, "%s may log in but not run commands: %s\nset spec.ssh.user to a user that may, as root or through sudo",
		s.link.route, cmp.Or(lastLines(said), fmt.Sprint("exit status ", s.code)))
}

// namesAnotherUser recognizes what cloud-init makes a key print in place of any command, sudo included.
func namesAnotherUser(said string) bool { return strings.Contains(said, "Please login as the ") }

// awaitFrame sends the line and answers sudo. Unless the frame opens or there
// is an error, the session has ended, and said is all that it printed.
func (h *Host) awaitFrame(ctx context.Context, p *process, f frame, line string, sudo bool) (said string, started bool, _ error) {
	type opening struct {
		noise   string
		started bool
	}
	stdout, stderr := make(chan opening, 1), make(chan opening, 1)
	prompts, refused := make(chan struct{}, 2), make(chan struct{})
	watch := func(r *bufio.Reader, result chan<- opening) {
		noise, started := f.skip(r, func() {
			select {
			case prompts <- struct{}{}:
			default:
			}
		})
		if !started {
			<-p.ended
		}
		result <- opening{noise, started}
	}
	go watch(p.stdout, stdout)
	go watch(p.stderr, stderr)
	go func() {
		if ok, err := p.SendRequest("exec", true, ssh.Marshal(struct{ Line string }{line})); !ok && err == nil {
			close(refused)
		}
	}()

	r := p.link.route
	timeout := time.NewTimer(startTimeout)
	defer timeout.Stop()
	var out, errs opening
	for asked, waiting := false, 2; waiting > 0; {
		select {
		case out = <-stdout:
			waiting--
		case errs = <-stderr:
			waiting--
		case <-prompts:
			if asked || !sudo {
				p.kill(ctx)
				return "", false, wrongSudoPassword(r)
			}
			asked = true
			password, err := h.passwordForSudo(ctx, r)
			if err != nil {
				p.kill(context.WithoutCancel(ctx))
				return "", false, err
			}
			timeout.Reset(startTimeout)
			go func() { _, _ = io.WriteString(p, password+"\n") }() // a failure shows as the session's end
		case <-refused:
			return "", false, fail(ErrLogin, "%s may log in but not run commands", r)
		case <-timeout.C:
			return "", false, fail(ErrUnreachable, "%s did not start a command within %v; look for a start-up file or ForceCommand that waits for input", r, startTimeout)
		case <-ctx.Done():
			return "", false, ctx.Err()
		}
	}
	if out.started != errs.started {
		return "", false, p.link.lost()
	}
	return out.noise + "\n" + errs.noise, out.started, nil
}
