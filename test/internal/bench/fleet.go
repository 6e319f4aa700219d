package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/installer/installer/test/internal/lab"
)

const (
	fleetMasters = 3
	// few ends the name of a series that exists only to show growth.
	few = "-few"
)

func (b *bench) needFleet(ctx context.Context, hosts int) error {
	layout := lab.Layout{Masters: fleetMasters, Nodes: hosts - fleetMasters, SSHDOnly: true}
	if b.lab.Layout == layout && !b.lab.spoilt {
		return nil
	}
	return b.up(ctx, layout)
}

func (b *bench) fleetSides(suffix string) []Side {
	if suffix == few {
		return b.sides(Ours)
	}
	return b.sides(Ours, Baseline, Ansible)
}

// rival runs each command on all hosts before the next. Connections are shared only where that saves time.
func (b *bench) rival(ctx context.Context, label string, side Side, commands ...string) (outcome, error) {
	config, concurrency := filepath.Join(b.lab.home, "ssh_config"), strconv.Itoa(b.Concurrency)
	if len(commands) == 1 {
		config += "_once"
	}
	args := append([]string{"sh", "parallel-ssh.sh", config, concurrency}, commands...)
	if side == Ansible {
		playbook := "- hosts: all\n  gather_facts: false\n  tasks:\n"
		for _, command := range commands {
			playbook += "    - raw: " + strconv.Quote(command) + "\n"
		}
		if err := os.WriteFile(filepath.Join(b.lab.home, "playbook.yaml"), []byte(playbook), 0o644); err != nil {
			return outcome{}, err
		}
		// With -v it prints the commands' output, as the others do.
		args = []string{
			"env", "LC_ALL=C.UTF-8", "ANSIBLE_SSH_EXECUTABLE=/usr/bin/ssh", "ANSIBLE_SSH_ARGS=-F " + config, "ANSIBLE_SSH_USETTY=false",
			"ansible-playbook", "-v", "--inventory", "hosts", "--forks", concurrency, "playbook.yaml",
		}
	}
	return b.operate(ctx, label+"-"+string(side), args...)
}

func (b *bench) exec(ctx context.Context, suffix string) error {
	return b.inTurn("exec"+suffix, b.fleetSides(suffix), func(side Side) (Sample, error) {
		o, err := b.lab.metered(ctx, func() (outcome, error) {
			if side == Ours {
				return b.operate(ctx, "exec-ours", b.installer("exec", "--", "uname", "-n")...)
			}
			return b.rival(ctx, "exec", side, "uname -n")
		})
		words := strings.FieldsFunc(o.stdout, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		for _, h := range b.lab.hosts {
			if err == nil && !slices.Contains(words, h.name) {
				err = fmt.Errorf("the output lacks the name of %s", h.name)
			}
		}
		return o.Sample, err
	})
}

func (b *bench) check(ctx context.Context, suffix string) error {
	sides := b.fleetSides(suffix)
	var replay []string
	if slices.ContainsFunc(sides, func(s Side) bool { return s != Ours }) {
		var err error
		if replay, err = b.recordCheck(ctx); err != nil {
			return fmt.Errorf("recording the commands of check: %w", err)
		}
	}
	return b.inTurn("check"+suffix, sides, func(side Side) (Sample, error) {
		o, err := b.lab.metered(ctx, func() (outcome, error) {
			if side == Ours {
				return b.ourCheck(ctx, "check-ours")
			}
			return b.rival(ctx, "check", side, replay...)
		})
		return o.Sample, err
	})
}

func (b *bench) ourCheck(ctx context.Context, label string) (outcome, error) {
	o, err := b.operate(ctx, label, b.installer("check", "-o", "json")...)
	if exitCode(err) != 1 {
		return o, errors.Join(errors.New("check should exit with 1 on hosts that lack systemd"), err)
	}
	o.Note, err = judgeFindings(o.stdout, len(b.lab.hosts))
	return o, err
}

// judgeFindings wants the one true fault of every host to be found. The note tells of findings that such hosts should not give.
func judgeFindings(output string, hosts int) (note string, err error) {
	var result struct {
		Findings []struct{ Host, Check, Severity, Message string }
	}
	if err := json.Unmarshal([]byte(output), &result); err != nil {
		return "", fmt.Errorf("reading the findings of check: %w", err)
	}
	examined := map[string]bool{}
	for _, f := range result.Findings {
		switch {
		case f.Check == "programs" && strings.Contains(f.Message, "systemd is not running"):
			examined[f.Host] = true
		case f.Severity == "fail" || f.Check == "reachability":
			note = "check gave a false finding of " + f.Check
		}
	}
	if len(examined) != hosts {
		return "", fmt.Errorf("check found that systemd is missing on %d hosts of %d", len(examined), hosts)
	}
	return note, nil
}

// recordCheck has each sshd keep the commands of one check, and returns commands that run them again.
// The rivals so do the very work that ours does, however its scripts change.
func (b *bench) recordCheck(ctx context.Context) (replay []string, err error) {
	key, err := os.ReadFile(filepath.Join(b.lab.home, ".ssh/id_ed25519.pub"))
	if err != nil {
		return nil, err
	}
	put := func(path, text string) (err error) {
		for _, h := range b.lab.hosts {
			file := b.lab.onDisk(h, path)
			err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600))
		}
		return err
	}
	const authorized = "/root/.ssh/authorized_keys"
	if err := errors.Join(put("/root/replay/record.sh", script("record.sh")), put(authorized, `command="exec bash /root/replay/record.sh" `+string(key))); err != nil {
		return nil, err
	}
	_, err = b.ourCheck(ctx, "check-recorded")
	if err = errors.Join(err, put(authorized, string(key))); err != nil {
		return nil, err
	}
	for n := 1; ; n++ {
		stem := fmt.Sprint("/root/replay/", n)
		if !slices.ContainsFunc(b.lab.hosts, func(h host) bool { _, err := os.Stat(b.lab.onDisk(h, stem+".cmd")); return err == nil }) {
			break
		}
		replay = append(replay, fmt.Sprintf("[ ! -e %[1]s.cmd ] || . %[1]s.cmd <%[1]s.in", stem))
	}
	if len(replay) == 0 {
		return nil, errors.New("no host kept a command")
	}
	return replay, nil
}
