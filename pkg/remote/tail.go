package remote

import (
	"strings"
	"sync"
)

const (
	tailBytes = 8 << 10
	tailLines = 20
)

// tail is a writer that keeps only the end of what it is given.
type tail struct {
	mu  sync.Mutex
	end []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end = append(t.end, p[max(0, len(p)-tailBytes):]...)
	t.end = t.end[max(0, len(t.end)-tailBytes):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(Clean(string(t.end))), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
