package remote

import (
	"context"
	"errors"
	"sync"
)

var errNoTerminal = errors.New("none is set, and there is no terminal to ask on")

// prompter puts questions to the operator one at a time.
type prompter struct {
	prompt  func(string) (string, error)
	turn    semaphore
	answers sync.Map // question -> *answer
}

// ask returns the answer to a question, which only the first caller puts.
func (p *prompter) ask(ctx context.Context, question string) (string, error) {
	a, _ := p.answers.LoadOrStore(question, p.question(question))
	return a.(*answer).get(ctx)
}

// question returns an answer that is not shared, as a one-time code must not be.
func (p *prompter) question(text string) *answer {
	return newAnswer(func() (string, error) {
		if p.prompt == nil {
			return "", errNoTerminal
		}
		p.turn <- struct{}{}
		defer p.turn.release()
		return p.prompt(text)
	})
}

// answer fetches a secret at most once. Fetching may block on a terminal, which
// no context interrupts, so it happens in a goroutine that callers can leave.
type answer struct {
	fetch Secret
	once  sync.Once
	ready chan struct{}
	text  string
	err   error
}

func newAnswer(fetch Secret) *answer {
	if fetch == nil {
		return nil
	}
	return &answer{fetch: fetch, ready: make(chan struct{})}
}

func (a *answer) get(ctx context.Context) (string, error) {
	a.once.Do(func() {
		go func() {
			defer close(a.ready)
			a.text, a.err = a.fetch()
		}()
	})
	select {
	case <-a.ready:
		return a.text, a.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
