package remote

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

var (
	errNothingLeft = errors.New("no way to log in is left")
	oneTimeCode    = regexp.MustCompile(`(?i)code|token|otp|one.time|verif|yubi|\bpin\b|factor`)
)

// login picks what to offer a server, one thing at a time. It outlives a
// connection, so that after a server's MaxAuthTries it can go on where it was.
type login struct {
	host  *Host
	route *route
	steps []*step
	notes []string // why keys or passwords could not be used

	// About the current connection:
	wire     *wire
	current  *step
	passed   []*step // accepted, by a server that wants more
	allowed  []string
	answered bool // the current step sent a password or a code
	password string
	banner   string
}

type step struct {
	method  string
	key     identity
	refused bool
}

func newLogin(ctx context.Context, h *Host, r *route) (*login, error) {
	l := &login{host: h, route: r}
	keys, faults, err := h.dialer.keys.identities(r, func(path string) (string, error) {
		return l.secret(ctx, h.passphrase, "Passphrase for "+path+": ")
	})
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		l.steps = append(l.steps, &step{method: "publickey", key: key})
	}
	l.steps = append(l.steps, &step{method: "keyboard-interactive"}, &step{method: "password"})
	l.notes = faults
	return l, nil
}

func (l *login) begin(w *wire) {
	l.wire, l.current, l.passed, l.answered, l.password, l.banner = w, nil, nil, false, "", ""
}

// next is called after each offer that did not complete the login.
func (l *login) next(ctx context.Context, state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	if err := errors.Join(ctx.Err(), l.wire.broken()); err != nil {
		return nil, err
	}
	l.wire.allow(loginTimeout)
	l.allowed = state.AllowedMethods
	if len(state.PartialSuccessMethods) > len(l.passed) {
		l.passed, l.answered = append(l.passed, l.current), false
	} else if l.current != nil {
		l.current.refused = true
	}
	if l.answered { // every further try would count towards locking the account
		return nil, errNothingLeft
	}
	for _, s := range l.steps {
		if s.refused || slices.Contains(l.passed, s) || !slices.Contains(l.allowed, s.method) {
			continue
		}
		l.current = s
		if method := l.offer(ctx, s); method != nil {
			return method, nil
		}
		s.refused = true
	}
	return nil, errNothingLeft
}

// offer prepares a step, or returns nil if it has nothing to send.
func (l *login) offer(ctx context.Context, s *step) ssh.AuthMethod {
	switch s.method {
	case "publickey":
		if s.key.public == nil {
			signer, err := s.key.signer()
			if err != nil {
				l.note(err)
				return nil
			}
			s.key.public = signer.PublicKey()
		}
		return ssh.PublicKeys(lateSigner{s.key, l.note})
	case "password":
		password, err := l.loginPassword(ctx)
		if err != nil {
			return nil
		}
		return ssh.Password(password)
	default:
		if l.host.password == nil && l.host.dialer.opts.Prompt == nil {
			l.note(fmt.Errorf("it would take a password, but %w", errNoTerminal))
			return nil
		}
		return ssh.KeyboardInteractive(func(_, instruction string, questions []string, echo []bool) ([]string, error) {
			l.banner += instruction
			answers := make([]string, len(questions))
			for i, question := range questions {
				var err error
				if answers[i], err = l.reply(ctx, question, echo[i]); err != nil {
					// The server is left waiting for an answer, so nothing else can follow.
					l.answered = true
					return nil, err
				}
			}
			return answers, nil
		})
	}
}

// reply answers a keyboard-interactive question. PAM may ask in any language,
// so a hidden question is taken to be the password unless it looks like a code.
func (l *login) reply(ctx context.Context, question string, echo bool) (string, error) {
	question = strings.TrimSpace(Clean(question))
	if !echo && !oneTimeCode.MatchString(question) {
		if l.password == "" {
			return l.loginPassword(ctx)
		}
		if strings.Contains(strings.ToLower(question), "password") {
			err := fmt.Errorf("after the password it asked %q; if the password has expired, change it with ssh", question)
			l.note(err)
			return "", err
		}
	}
	code, err := l.secret(ctx, l.host.dialer.prompts.question(fmt.Sprintf("(%s) %s ", l.route, question)), "")
	if err != nil {
		l.note(fmt.Errorf("it asks %q: %w", question, err))
	}
	l.answered = true
	return code, err
}

func (l *login) loginPassword(ctx context.Context) (string, error) {
	question := fmt.Sprintf("SSH password for %s: ", l.route.user)
	if l.host.isBastion.Load() { // its password is not for the hosts behind it, nor theirs for it
		question = fmt.Sprintf("SSH password for %s: ", l.route)
	}
	password, err := l.secret(ctx, l.host.password, question)
	if err != nil {
		l.note(fmt.Errorf("it would take a password, but %w", err))
		return "", err
	}
	l.password, l.answered = password, true
	return password, nil
}

// secret gets a given secret or else asks for it, with the clock stopped.
func (l *login) secret(ctx context.Context, given *answer, question string) (string, error) {
	l.wire.pause()
	defer l.wire.allow(loginTimeout)
	if given != nil {
		return given.get(ctx)
	}
	return l.host.dialer.prompts.ask(ctx, question)
}

func (l *login) note(err error) {
	if !slices.Contains(l.notes, err.Error()) {
		l.notes = append(l.notes, err.Error())
	}
}

// resume is for a server that has hung up after too many tries. It says
// whether another connection would have anything new to offer.
func (l *login) resume() bool {
	if l.current == nil {
		return false
	}
	l.current.refused = true
	return !l.answered && slices.ContainsFunc(l.steps, func(s *step) bool {
		canAnswer := l.host.password != nil || l.host.dialer.opts.Prompt != nil
		return !s.refused && slices.Contains(l.allowed, s.method) && (s.method == "publickey" || canAnswer)
	})
}

// refusal says what was tried and what to do.
func (l *login) refusal() error {
	var tried []string
	for _, s := range l.steps {
		if s.refused && s.method == "publickey" && !slices.Contains(tried, s.key.name) {
			tried = append(tried, s.key.name)
		}
	}
	if l.password != "" {
		tried = append(tried, "the password")
	}
	lines := []string{fmt.Sprintf("cannot log in as %s: found no key to offer", l.route)}
	if len(tried) > 0 {
		lines[0] = fmt.Sprintf("cannot log in as %s with %s", l.route, strings.Join(tried, ", "))
	}
	lines = append(lines, l.notes...)
	if banner := lastLines(l.banner); banner != "" {
		lines = append(lines, "it said: "+banner)
	}
	remedy := "check the user name and the key or password"
	if len(l.allowed) > 0 {
		remedy += "; the host accepts " + strings.Join(l.allowed, ", ")
	}
	return fail(ErrLogin, "%s", strings.Join(append(lines, remedy), "\n"))
}
