package observe

import (
	"cmp"
	"strconv"
	"time"

	"github.com/installer/installer/runtime/internal/snapshot"
)

// noteBackups reads the words after "backup" on a line of the probe.
func noteBackups(b *snapshot.Backups, words []string) {
	seconds := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64) // The host's own programs print these.
		return n
	}
	switch words[0] {
	case "clock":
		now, scheduled, uptime := seconds(words[1]), seconds(words[2]), seconds(words[3])
		b.Now, b.Since = time.Unix(now, 0), time.Unix(max(scheduled, now-uptime), 0)
	case "newest":
		b.Newest = append(b.Newest, words[1])
	case "unlisted":
		b.Unlisted = true
	case "failed":
		b.Failure = snapshot.BackupFailure(cmp.Or(words[1], "unknown"))
	case "trying":
		b.Trying = true
	}
}
