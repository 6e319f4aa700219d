package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The installer's exit codes.
const (
	done    = 0
	failed  = 1
	refused = 3
	drifted = 4
)

// result is how a command ended. The code is -1 after a signal.
type result struct {
	command, stdout, stderr string
	code                    int
	took                    time.Duration
	killed, timedOut        bool
}

func (r result) output() string { return r.stdout + r.stderr }

func (r result) String() string {
	end := fmt.Sprint("exit code ", r.code)
	if r.timedOut {
		end = "timed out"
	}
	return fmt.Sprintf("$ %s\n%s after %.1fs\nstdout:\n%s\nstderr:\n%s", r.command, end, r.took.Seconds(), tail(r.stdout), tail(r.stderr))
}

func tail(text string) string {
	all := lines(text)
	return strings.Join(all[max(0, len(all)-200):], "\n")
}

// line is a line of output, and when it arrived.
type line struct {
	text string
	at   time.Time
}

// stream collects output that can be read while the command runs.
type stream struct {
	mutex sync.Mutex
	text  strings.Builder
	whole []line
	split int
}

func (s *stream) Write(data []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.text.Write(data)
	for {
		text, _, found := strings.Cut(s.text.String()[s.split:], "\n")
		if !found {
			return len(data), nil
		}
		s.whole, s.split = append(s.whole, line{text, time.Now()}), s.split+len(text)+1
	}
}

func (s *stream) lines() []line {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.whole)
}

// process is a run of bin/lab. `lab run` becomes the command that it is given, so killing one kills the other.
type process struct {
	pid            int
	stdout, stderr stream
	kill           context.CancelFunc
	ended          chan struct{}
	// wait returns when the process has ended, and logs it.
	wait func() result
}

func (l lab) start(limit time.Duration, stdin io.Reader, args ...string) *process {
	l.t.Helper()
	ctx, kill := context.WithTimeout(context.Background(), limit)
	p := &process{kill: kill, ended: make(chan struct{})}
	cmd := exec.CommandContext(ctx, l.program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdin, &p.stdout, &p.stderr, 2*time.Second
	began, r := time.Now(), result{command: pasteable(args)}
	if err := cmd.Start(); err != nil {
		kill()
		l.failf("cannot start %s: %v", r.command, err)
	}
	p.pid = cmd.Process.Pid
	go func() {
		defer close(p.ended)
		defer kill()
		_ = cmd.Wait() // The state says more.
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		r.code, r.killed = cmd.ProcessState.ExitCode(), status.Signaled() && status.Signal() == syscall.SIGKILL
		r.stdout, r.stderr, r.took = p.stdout.text.String(), p.stderr.text.String(), time.Since(began)
		r.timedOut = r.took >= limit
	}()
	p.wait = func() result {
		l.t.Helper()
		<-p.ended
		if !l.polling {
			l.t.Logf("[%5.1fs] %.160s -> %d", r.took.Seconds(), strings.Join(strings.Fields(r.command), " "), r.code)
		}
		if slices.Contains(args, "installer") {
			l.printed.WriteString(r.output())
			if !l.polling && !slices.Contains(args, "kubeconfig") {
				l.t.Log("\n" + tail(r.stderr+r.stdout))
			}
		}
		return r
	}
	return p
}

// background starts a command that ends with the test at the latest.
func (l lab) background(stdin io.Reader, args ...string) *process {
	l.t.Helper()
	p := l.start(time.Hour, stdin, args...)
	l.t.Cleanup(func() {
		p.kill()
		<-p.ended
	})
	return p
}

func pasteable(args []string) string {
	words := []string{"lab"}
	for _, arg := range args {
		if arg == "" || strings.ContainsAny(arg, " \t\n'\"\\$`*?;&|<>(){}[]#~!") {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}

// runLimit is there to end a run that hangs. An install on an emulated VM takes about six minutes, and so can the
// masters' part of an upgrade on a busy machine.
const runLimit = 20 * time.Minute

func (l lab) try(args ...string) result {
	l.t.Helper()
	limit := runLimit
	if args[0] == "up" || args[0] == "prepare" {
		limit = time.Hour // It may have to build Kubernetes.
	} else if l.polling {
		limit = time.Minute
	}
	return l.start(limit, strings.NewReader(l.input), args...).wait()
}

func (l lab) exits(r result, codes ...int) result {
	l.t.Helper()
	if !slices.Contains(codes, r.code) {
		l.failf("want exit code %v from\n%s", codes, r)
	}
	return r
}

// lab runs bin/lab and returns its output, trimmed.
func (l lab) lab(args ...string) string {
	l.t.Helper()
	return strings.TrimSpace(l.exits(l.try(args...), 0).stdout)
}

// operator gives the arguments that run a program on the operator's side.
func operator(program string, args ...string) []string {
	return append([]string{"run", "--", program}, args...)
}

func (l lab) tryInstaller(args ...string) result {
	l.t.Helper()
	return l.try(operator("installer", args...)...)
}

func (l lab) installer(code int, args ...string) result {
	l.t.Helper()
	return l.exits(l.tryInstaller(args...), code)
}

// trySh runs a script as root on a host. It stops at the first command that fails.
func (l lab) trySh(host, script string, args ...string) result {
	l.t.Helper()
	return l.try(append([]string{"exec", host, "--", "sh", "-euc", script, "sh"}, args...)...)
}

func (l lab) sh(host, script string, args ...string) string {
	l.t.Helper()
	return strings.TrimSpace(l.exits(l.trySh(host, script, args...), 0).stdout)
}

func (l lab) feeding(input string) lab {
	l.input = input
	return l
}

// put writes a file on a host.
func (l lab) put(host, path, mode, text string) {
	l.t.Helper()
	l.feeding(text).sh(host, `mkdir -p "${1%/*}"; cat >"$1.new"; chmod "$2" "$1.new"; mv "$1.new" "$1"`, path, mode)
}

// via makes kubectl run on a master, against that master's own API server.
func (l lab) via(master string) lab {
	l.master = master
	return l
}

// kubectl uses the kubeconfig that the installer left for the operator, unless via says otherwise.
func (l lab) kubectl(args ...string) string {
	l.t.Helper()
	command := operator("kubectl")
	if l.master != "" {
		command = []string{"exec", l.master, "--", "kubectl", "--kubeconfig", kubeDir + "admin.conf", "--cache-dir", "/dev/shm/kubectl"}
	}
	return l.lab(slices.Concat(command, []string{"--request-timeout=20s"}, args)...)
}

// get prints a JSONPath template.
func (l lab) get(template string, args ...string) string {
	l.t.Helper()
	return l.kubectl(append([]string{"get", "-o", "jsonpath=" + template}, args...)...)
}

func decode[T any](l lab, text string) (value T) {
	l.t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		l.failf("cannot read this as %T: %v\n%s", value, err, tail(text))
	}
	return value
}
