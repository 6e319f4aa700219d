// Package home resolves the paths that a Clusterfile starts with "~/".
package home

import (
	"os"
	"path/filepath"
	"strings"
)

// Expand replaces a leading "~/" with the user's home folder. Any other path stays as it is.
func Expand(path string) (string, error) {
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return path, nil
	}
	dir, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, rest), nil
}
