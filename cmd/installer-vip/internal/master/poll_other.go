//go:build !linux

package master

import "syscall"

// poll leaves the verdict to the deadline. The program runs only on Linux.
func poll(syscall.RawConn, event) bool { return false }
