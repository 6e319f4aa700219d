//go:build !unix

package remote

import "os/exec"

func shelter(cmd *exec.Cmd) *exec.Cmd { return cmd }
