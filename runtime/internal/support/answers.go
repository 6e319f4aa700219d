package support

import (
	"slices"
	"sync"
)

// Answers are the secrets that the operator has typed.
type Answers struct {
	mu    sync.Mutex
	typed []string
}

// Noting wraps a prompt. Where there is none, it gives none.
func (a *Answers) Noting(ask func(string) (string, error)) func(string) (string, error) {
	if ask == nil {
		return nil
	}
	return func(question string) (string, error) {
		answer, err := ask(question)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.typed = append(a.typed, answer)
		return answer, err
	}
}

// All gives those so far.
func (a *Answers) All() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.typed)
}
