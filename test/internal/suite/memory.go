package suite

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Memory is a folder with a file for each pass, so that runs on several labs can share it.
type Memory string

// Pass is what is remembered of a scenario that passed.
type Pass struct {
	At     time.Time     `json:"at"`
	Took   time.Duration `json:"nanoseconds"`
	Faults int           `json:"faults"`
}

func (m Memory) path(s Scenario, extension string) string {
	return filepath.Join(string(m), s.Name, s.Key+extension)
}

// Log returns the path of the output of the scenario's last run, however that ended.
func (m Memory) Log(s Scenario) string { return m.path(s, ".log") }

// Passed takes a file that it cannot read for no pass, such as one whose writer was killed.
func (m Memory) Passed(s Scenario) (pass Pass, passed bool) {
	data, err := os.ReadFile(m.path(s, ".json"))
	if err != nil || json.Unmarshal(data, &pass) != nil || pass.At.IsZero() {
		return Pass{}, false
	}
	return pass, true
}

// Remember notes a pass.
func (m Memory) Remember(s Scenario, pass Pass) error {
	data, err := json.Marshal(pass)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(m.path(s, ".json")), 0o755); err != nil {
		return err
	}
	return os.WriteFile(m.path(s, ".json"), data, 0o644)
}

// Forget drops these scenarios' passes, and keeps those of other code.
func (m Memory) Forget(scenarios ...Scenario) error {
	for _, s := range scenarios {
		if err := os.Remove(m.path(s, ".json")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (m Memory) createLog(s Scenario) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(m.Log(s)), 0o755); err != nil {
		return nil, err
	}
	// It may show the secrets of a lab that was kept.
	return os.OpenFile(m.Log(s), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
}
