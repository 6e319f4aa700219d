package remote

import "github.com/installer/installer/internal/printable"

// Clean makes what a host printed safe to show. It removes escape codes,
// changes of text direction, and control characters other than \n and \t.
func Clean(s string) string { return printable.Clean(s) }
