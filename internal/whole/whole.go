// Package whole is the name under which runtime/bundle.go imports atomicfile.
package whole

import (
	"io"
	"os"

	"github.com/installer/installer/internal/atomicfile"
)

// Replace is [atomicfile.Replace].
func Replace(path string, temp *os.File, fill func(io.Writer) error) error {
	return atomicfile.Replace(path, temp, fill)
}
