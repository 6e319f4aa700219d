package runtime

import (
	"io/fs"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
)

// File is a rendered file. Its path starts with the host's address, or with "cluster" for objects in the API.
type File struct {
	Path string
	Mode fs.FileMode
	Data []byte
}

// Render gives every file that the installer would write to each host, touching none. Placeholders stand for secrets
// and for what only a host can tell: its name, its interface, and its node address if the file gives only a DNS name.
func Render(file *clusterfile.Cluster) ([]File, error) {
	files, err := render.PreviewAll(file)
	return lists.Map(files, func(f render.File) File { return File{f.Path, f.Mode, f.Data} }), err
}
