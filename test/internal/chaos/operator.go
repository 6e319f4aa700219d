package chaos

import (
	"regexp"
	"slices"
	"strings"
)

// operator finishes an operation and brings the cluster back. It knows no repair: it runs a command again, or one that
// the installer has named.
type operator struct {
	// goal is the operation's command until that has succeeded, and status from then on.
	goal string
	// mayRestore says that the faults have cost data, so that a restore gives up nothing that could be had.
	mayRestore bool
	// tried counts the failures, and the remedies, since the last fault.
	tried map[string]int
}

const status = "status"

// outcome is how a command ended.
type outcome struct {
	span
	command, output string
	code            int
}

// The installer's exit codes.
const (
	done    = 0
	failed  = 1
	refused = 3
)

// unfinished says whether status has shown something that is left to do.
func (o outcome) unfinished() bool {
	return o.code != done || o.command == status && (strings.Contains(o.output, "\nDrift:") || strings.Contains(o.output, "\nRotation:"))
}

// next gives the command to run, or none once all is well. Under faults, errors are not worth following yet.
func (op *operator) next(last outcome, underFaults bool) string {
	if underFaults {
		clear(op.tried)
	}
	op.tried[last.command]++
	if !last.unfinished() {
		if last.command == status && op.goal == status && !underFaults {
			return ""
		}
		if last.command == op.goal {
			op.goal = status
		}
		return op.goal
	}
	if last.command == "apply" && strings.Contains(last.output, "--yes") {
		op.goal = "apply --yes"
		return op.goal
	}
	remedies := without(named(last.output), last.command)
	if !op.mayRestore {
		remedies = slices.DeleteFunc(remedies, func(c string) bool { return strings.HasPrefix(c, "restore") })
	}
	if underFaults {
		remedies = slices.DeleteFunc(remedies, drastic)
	}
	// An operation can be refused for good, as the deletion of a host that has gone. The cluster's shape is checked in the end.
	if last.command == op.goal && last.code == refused && op.tried[op.goal] > 2 {
		op.goal = status
	}
	// With no remedy that is new, look at the status again.
	choices := slices.Concat(remedies, []string{last.command, status})
	return slices.MinFunc(choices, func(a, b string) int { return op.reluctance(a) - op.reluctance(b) })
}

func drastic(command string) bool {
	return strings.Contains(command, "--force") || strings.HasPrefix(command, "restore")
}

func (op *operator) reluctance(command string) int {
	if drastic(command) {
		return 2*op.tried[command] + 2
	}
	return 2 * op.tried[command]
}

var (
	address      = regexp.MustCompile(`198\.18\.\d+\.\d+`)
	namedCommand = regexp.MustCompile(`installer (apply(?: --prune)?|status|defrag|certs renew|rotate [a-z-]+|restore --from FILE|` +
		`(?:restore --from-survivor|delete(?: --force)? --(?:masters|nodes)) 198[.\d]*\d(?: --force)?)`)
)

// named lists the commands that a text names in full, with the answer to their question.
func named(text string) (commands []string) {
	for _, match := range namedCommand.FindAllStringSubmatch(text, -1) {
		command := address.ReplaceAllStringFunc(match[1], hostAt)
		if command != status {
			command += " --yes"
		}
		if !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	return commands
}

func hostAt(address string) string {
	for _, h := range allHosts() {
		if h.inLab().IP().String() == address {
			return string(h)
		}
	}
	return address
}
