package chaos

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/test/internal/process"
)

// runLimit is well beyond the installer's longest wait.
const runLimit = 20 * time.Minute

// user is one operator's way to run the installer.
type user struct {
	*site
	installer string
	// state is a state folder other than the first operator's.
	state, clusterfile string
}

// running is a command that has been started.
type running struct {
	process *os.Process
	began   time.Time
	ended   <-chan outcome
}

// start runs a command line, with backup in the place of FILE. The lab's program becomes the installer, so signals reach that.
func (u user) start(ctx context.Context, command, backup string) (running, error) {
	args := []string{"run", "--", "env"}
	if u.state != "" {
		args = append(args, "XDG_STATE_HOME="+u.home(u.state))
	}
	args = append(args, u.installer, "-f", u.clusterfile)
	for _, word := range strings.Fields(command) {
		if word == "FILE" {
			word = backup
		} else if slices.Contains(allHosts(), Host(word)) {
			word = Host(word).inLab().IP().String()
		}
		args = append(args, word)
	}
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	cmd, output := process.Command(ctx, u.program, args...), new(bytes.Buffer)
	cmd.Stdout, cmd.Stderr = output, output
	began, ended := time.Now(), make(chan outcome, 1)
	if err := cmd.Start(); err != nil {
		cancel()
		return running{}, err
	}
	go func() {
		defer cancel()
		_ = cmd.Wait() // The exit code says more.
		ended <- outcome{span{began, time.Now()}, command, output.String(), cmd.ProcessState.ExitCode()}
	}()
	return running{cmd.Process, began, ended}, nil
}

func (u user) run(ctx context.Context, command, backup string) (outcome, error) {
	r, err := u.start(ctx, command, backup)
	if err != nil {
		return outcome{}, err
	}
	return <-r.ended, nil
}
