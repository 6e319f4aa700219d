//go:build !unix

package clusterfile

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do where a new file inherits its access rules from its folder.
func keepOwner(*os.File, fs.FileInfo) error { return nil }
