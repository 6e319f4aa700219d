package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/installer/installer/internal/shell"
)

// sudoState is what has been learnt about a host's sudo.
type sudoState struct {
	trial    semaphore // held while a command finds out whether sudo works
	works    atomic.Bool
	needsTTY atomic.Bool
	prompted atomic.Bool
	refusal  atomic.Pointer[error]
}

// errNeedsTTY means that sudo ran nothing because of requiretty.
var errNeedsTTY = errors.New("sudo needs a terminal")

// startAsRoot starts args as root. Until sudo has worked once, commands go one
// at a time, so that a wrong password is tried only once.
func (h *Host) startAsRoot(ctx context.Context, args []string, lasting bool) (*process, error) {
	l, err := h.primary(ctx)
	if err != nil {
		return nil, err
	}
	if l.route.user == "root" {
		return h.start(ctx, args, lasting, false)
	}
	if !h.sudo.works.Load() {
		if err := h.sudo.trial.acquire(ctx); err != nil {
			return nil, err
		}
		if h.sudo.works.Load() {
			h.sudo.trial.release()
		} else {
			defer h.sudo.trial.release()
		}
	}
	if refusal := h.sudo.refusal.Load(); refusal != nil {
		return nil, *refusal
	}
	p, err := h.start(ctx, args, lasting, true)
	if errors.Is(err, errNeedsTTY) {
		h.sudo.needsTTY.Store(true)
		p, err = h.start(ctx, args, lasting, true)
	}
	if err == nil {
		h.sudo.works.Store(true)
	} else if errors.Is(err, ErrLogin) {
		h.sudo.refusal.Store(&err)
	}
	return p, err
}

// sudoScript runs words, which are already quoted, through sudo.
func (h *Host) sudoScript(f frame, words string, tty bool) string {
	flags := "-S -p " + f.prompt()
	if h.sudoPassword == nil && h.password == nil && h.dialer.opts.Prompt == nil {
		flags = "-n" // PAM would count an unanswered prompt as a failure
	}
	const path = `PATH="$PATH:` + rootPath + `"; `
	script := path + "exec sudo " + flags + " -H -- " + words
	if !tty {
		return script
	}
	// An SSH terminal would merge the streams and has no binary-safe end of
	// input. script(1) gives sudo a terminal of its own, while the three
	// streams pass by it on other descriptors.
	return path + `INSTALLER_SUDO=` + shell.Quote(`unset INSTALLER_SUDO; exec <&3 >&4 2>&5 3<&- 4>&- 5>&-; `+script) +
		` SHELL=/bin/sh; export INSTALLER_SUDO SHELL; exec script -qec 'eval "$INSTALLER_SUDO"' /dev/null 3<&0 4>&1 5>&2 </dev/null >/dev/null`
}

// passwordForSudo is called when sudo has asked.
func (h *Host) passwordForSudo(ctx context.Context, r *route) (password string, err error) {
	h.sudo.prompted.Store(true)
	h.mu.Lock()
	password = h.loginPassword
	h.mu.Unlock()
	switch {
	case h.sudoPassword != nil:
		password, err = h.sudoPassword.get(ctx)
	case h.password != nil:
		password, err = h.password.get(ctx)
	case password == "":
		password, err = h.dialer.prompts.ask(ctx, fmt.Sprintf("sudo password for %s: ", r.user))
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", fail(ErrLogin, "sudo needs a password for %s: %v", r, err)
	case strings.ContainsAny(password, "\n\r\x00"): // the rest would be read as a second try, or by the command
		return "", fail(ErrLogin, "the sudo password for %s has a line break or a NUL in it, which sudo cannot read", r)
	}
	return password, nil
}

func wrongSudoPassword(r *route) error {
	return fail(ErrLogin, "sudo refused the password for %s; correct the sudo password", r)
}

// whySudoFailed reads sudo's complaint, which LC_ALL=C has kept in English.
func whySudoFailed(r *route, said string, tty bool) error {
	said = lastLines(said)
	has := func(s string) bool { return strings.Contains(said, s) }
	switch {
	case !tty && has("must have a tty"):
		return errNeedsTTY
	case tty && has("script: not found"):
		return fail(ErrLogin, "sudo demands a terminal (requiretty) for %s, and script(1), which provides one, is missing; install it from util-linux", r)
	case has("sudo: not found"):
		return fail(ErrLogin, "%s is not root and the host has no sudo; install it, or log in as root", r)
	case has("password is required"), has("authentication is required"):
		return fail(ErrLogin, "sudo needs a password for %s, but %v; set the sudo password", r, errNoTerminal)
	case has("incorrect password"):
		return wrongSudoPassword(r)
	}
	return fail(ErrLogin, "%s cannot run commands through sudo: %s\nthe user needs a working shell, and sudo rights to run /bin/sh as root", r, said)
}
