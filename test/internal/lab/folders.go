package lab

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// StateDir returns the folder of the running lab.
func StateDir() (string, error) { return folder("LAB_STATE_DIR", "/var/lib/installer-lab") }

// CacheDir returns the folder of all that outlasts a lab.
func CacheDir() (string, error) { return folder("LAB_CACHE_DIR", "/var/cache/installer-lab") }

func folder(variable, fallback string) (string, error) {
	dir := cmp.Or(os.Getenv(variable), fallback)
	// The path goes into PATH, mount options and QEMU's options, where these separate values.
	if !filepath.IsAbs(dir) || strings.ContainsAny(dir, ",: \t\n\\") {
		return "", fmt.Errorf("%s is %q: set it to an absolute path with no comma, colon, backslash or space", variable, dir)
	}
	return filepath.Clean(dir), nil
}
