package fleet

import (
	"slices"
	"sync/atomic"

	"github.com/installer/installer/pkg/remote"
)

// Metered gives the files for one upload, which reports their bytes as one transfer.
func Metered(files []remote.File, report func(done, total int64)) []remote.File {
	files = slices.Clone(files)
	var done atomic.Int64
	var total int64
	for i := range files {
		total += files[i].Size
		var counted int64
		files[i].Progress = func(sent int64) {
			report(done.Add(sent-counted), total)
			counted = sent
		}
	}
	return files
}
