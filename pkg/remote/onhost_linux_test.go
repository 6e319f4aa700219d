package remote

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestContentThatIsOnTheHostIsNotSentAndEachFileIsItsOwn(t *testing.T) {
	eachWayToUpload(t, func(w *world, _ *server, h *Host) {
		folder := w.TempDir()
		unnamed := must(os.OpenFile(folder, os.O_WRONLY|unix.O_TMPFILE, 0o600))
		defer unnamed.Close()
		must(unnamed.WriteString("held"))
		source := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), unnamed.Fd())
		files := []File{
			{Path: filepath.Join(folder, "first"), Mode: 0o755, Size: 4, OnHost: source},
			fileOf(filepath.Join(folder, "sent"), []byte("held")),
			{Path: filepath.Join(folder, "second"), Mode: 0o600, Size: 4, OnHost: source},
		}
		w.ok(h.Upload(w.Context(), files...))
		for _, f := range files {
			if text, mode := string(must(os.ReadFile(f.Path))), must(os.Stat(f.Path)).Mode(); text != "held" || mode != f.Mode {
				w.Errorf("%s holds %q, with the mode %s", f.Path, text, mode)
			}
		}
		if !os.SameFile(must(unnamed.Stat()), must(os.Stat(files[0].Path))) {
			w.Error("a file with no name was copied")
		}
		files[0].OnHost = filepath.Join(folder, "absent")
		if err := h.Upload(w.Context(), files...); err == nil || len(must(os.ReadDir(folder))) != len(files) {
			w.Errorf("with a source that is gone: %v", err)
		}
	})
}
