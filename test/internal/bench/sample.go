package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/installer/installer/test/internal/process"
)

const (
	sampleVersion = 1
	samplesFile   = "samples.jsonl"
)

// Sample is one run of one side.
type Sample struct {
	Version int `json:"version"`
	// Session is when the bench that took it started.
	Session   time.Time `json:"session"`
	Machine   string    `json:"machine"`
	Installer string    `json:"installer"`

	Series string `json:"series"`
	Side   Side   `json:"side"`
	Size   string `json:"size"`
	Hosts  int    `json:"hosts"`
	Note   string `json:"note,omitempty"`

	Seconds float64 `json:"seconds"`
	// AfterExit is the part of an install's or a join's Seconds between the command's exit and the end of the common check.
	AfterExit float64 `json:"afterExit,omitempty"`
	PeakBytes int64   `json:"peakBytes"`
	// OperatorBytes is what the operator sent to all hosts together.
	OperatorBytes int64 `json:"operatorBytes,omitempty"`
	// These are the most that any one host saw.
	Connections    int `json:"connections,omitempty"`
	WorkerCommands int `json:"workerCommands,omitempty"`
}

func newStamp(ctx context.Context, installer string) (Sample, error) {
	version, err := process.Output(process.Command(ctx, installer, "version"))
	if err != nil {
		return Sample{}, fmt.Errorf("run make build lab first: %w", err)
	}
	version, _, _ = strings.Cut(version, "\n")
	// The commit alone does not tell two builds of a changed tree apart.
	sum, err := sumOf(installer)
	if err != nil {
		return Sample{}, err
	}
	machine, err := describeMachine()
	return Sample{Session: time.Now().UTC(), Machine: machine, Installer: fmt.Sprintf("%s, SHA-256 %.4x", version, sum)}, err
}

func describeMachine() (string, error) {
	var system unix.Utsname
	var info unix.Sysinfo_t
	cpus, err := os.ReadFile("/proc/cpuinfo")
	if err = errors.Join(err, unix.Uname(&system), unix.Sysinfo(&info)); err != nil {
		return "", err
	}
	_, model, _ := strings.Cut(string(cpus), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	return fmt.Sprintf("%d CPUs (%s), %.0f GiB, Linux %s", runtime.NumCPU(), model,
		float64(info.Totalram)*float64(info.Unit)/(1<<30), unix.ByteSliceToString(system.Release[:])), nil
}

func (s Sample) appendTo(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, samplesFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(s), file.Close())
}

// Load reads all the samples in a folder of results, oldest first.
func Load(dir string) (samples []Sample, err error) {
	path := filepath.Join(dir, samplesFile)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range bytes.Lines(data) {
		var s Sample
		if err := json.Unmarshal(line, &s); err != nil {
			return nil, fmt.Errorf("line %d of %s is damaged; delete it: %w", len(samples)+1, path, err)
		}
		if s.Version != sampleVersion {
			return nil, fmt.Errorf("%s has format %d, and this program reads %d: choose another folder with --out", path, s.Version, sampleVersion)
		}
		samples = append(samples, s)
	}
	return samples, nil
}
