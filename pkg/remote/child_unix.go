//go:build unix

package remote

import (
	"os/exec"
	"os/signal"
	"syscall"
)

// shelter keeps a hangup from a child if this program ignores it, as under nohup. A closing shell signals the whole
// process group, and many programs set a handler of their own. Otherwise the child keeps the terminal, to ask on.
func shelter(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: signal.Ignored(syscall.SIGHUP)}
	return cmd
}
