package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// client is internal/client, calling the API through a worker's VIP until the test ends.
type client struct {
	worker   string
	interval time.Duration
	process  *process
}

// call is one request of a client. Its time is on this machine's clock, whatever a VM's says.
type call struct {
	number, outcome string
	began           time.Time
}

func (c call) failed() bool { return c.outcome != "ok" }

// startClient calls the API through the worker's VIP. With a token, the client writes.
func (l lab) startClient(worker, token string) client {
	l.t.Helper()
	return l.startCalling(worker, "https://"+vip+":6443", token)
}

func (l lab) startWriter(worker string) client {
	l.t.Helper()
	l.letDefaultAccountWrite()
	return l.startClient(worker, l.kubectl("create", "token", "default", "--duration=3h"))
}

func (l lab) letDefaultAccountWrite() {
	l.t.Helper()
	l.kubectl("create", "role", "writer", "--verb=create", "--resource=configmaps")
	l.kubectl("create", "rolebinding", "writer", "--role=writer", "--serviceaccount=default:default")
}

// startOperatorsWriter writes from the operator's side.
func (l lab) startOperatorsWriter(url string) client {
	l.t.Helper()
	l.letDefaultAccountWrite()
	l.buildProgram("client")
	l.write("token", l.kubectl("create", "token", "default", "--duration=3h"))
	l.write("ca.crt", l.sh("m1", `cat "$1"`, caFile))
	const interval = 100 * time.Millisecond
	return l.keepCalling("the operator", interval, operator("./client", interval.String(), url, "ca.crt", "token"))
}

// putProgram builds one of internal/, and puts it in /root on a host.
func (l lab) putProgram(host, name string) {
	l.t.Helper()
	l.buildProgram(name)
	l.put(host, "/root/"+name, "755", l.read(name))
}

func (l lab) buildProgram(name string) {
	l.t.Helper()
	build := exec.Command("go", "build", "-o", filepath.Join(l.home, name), "./internal/"+name)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		l.failf("%s: %v\n%s", build, err, output)
	}
}

// startCalling returns once calls succeed.
func (l lab) startCalling(worker, url, token string) client {
	l.t.Helper()
	l.putProgram(worker, "client")
	interval := 100 * time.Millisecond
	if worker[0] == 'v' {
		// More handshakes than this would swamp an emulated CPU, and measure that instead.
		interval = 500 * time.Millisecond
	}
	if token == "" {
		return l.runClient(worker, interval, url)
	}
	l.put(worker, "/root/token", "600", token)
	return l.runClient(worker, interval, url, "/root/token")
}

// runClient starts the program that the worker has, with a token's file there if it is to write.
func (l lab) runClient(worker string, interval time.Duration, url string, tokenFile ...string) client {
	l.t.Helper()
	return l.keepCalling(worker, interval, append([]string{"exec", worker, "--", "/root/client", interval.String(), url, caFile}, tokenFile...))
}

func (l lab) keepCalling(from string, interval time.Duration, args []string) client {
	l.t.Helper()
	input, keepOpen, err := os.Pipe()
	l.ok(err)
	defer input.Close()
	c := client{from, interval, l.background(input, args...)}
	l.t.Cleanup(func() { keepOpen.Close() })
	l.awaitSteady(c)
	return c
}

// calls lists the finished calls in the order in which they began.
func (l lab) calls(c client) (calls []call) {
	l.t.Helper()
	l.stillRuns(c.process)
	for _, printed := range c.process.stdout.lines() {
		fields := strings.SplitN(printed.text, " ", 3)
		if len(fields) != 3 {
			l.failf("the client on %s printed %q", c.worker, printed.text)
		}
		took, err := time.ParseDuration(fields[1] + "ms")
		l.ok(err)
		calls = append(calls, call{fields[0], fields[2], printed.at.Add(-took)})
	}
	slices.SortFunc(calls, func(a, b call) int { return a.began.Compare(b.began) })
	return calls
}

// longestGap counts the calls that succeeded and all calls, and gives the longest time between two that succeeded.
func (l lab) longestGap(c client) (succeeded, all int, gap time.Duration) {
	l.t.Helper()
	calls := l.calls(c)
	succeeded, gap = gapIn(calls)
	return succeeded, len(calls), gap
}

func gapIn(calls []call) (succeeded int, gap time.Duration) {
	previous := calls[0].began
	for _, c := range calls {
		if !c.failed() {
			succeeded, gap, previous = succeeded+1, max(gap, c.began.Sub(previous)), c.began
		}
	}
	return succeeded, gap
}

func (l lab) stillRuns(p *process) {
	l.t.Helper()
	select {
	case <-p.ended:
		l.failf("this ended too soon:\n%s", p.wait())
	default:
	}
}

// awaitSteady waits for a run of new calls that all succeed. It is longer than a call's time limit, so that none of it hides a hanging one.
func (l lab) awaitSteady(c client) {
	l.t.Helper()
	l.steadySince(c, len(l.calls(c)))
}

// steadySince is awaitSteady, but counts every call after the first so many.
func (l lab) steadySince(c client, since int) {
	l.t.Helper()
	run := int(5 * time.Second / c.interval)
	l.eventually("calls from "+c.worker+" succeed", 2*time.Minute, func(l lab) {
		calls := l.calls(c)[since:]
		if len(calls) < run {
			l.failf("only %d new calls have ended", len(calls))
		}
		for _, call := range calls[len(calls)-run:] {
			l.equal("call "+call.number, call.outcome, "ok")
		}
	})
}
