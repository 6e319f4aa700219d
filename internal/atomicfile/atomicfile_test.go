package atomicfile_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/installer/installer/internal/atomicfile"
)

func TestAFileIsReplacedCompletelyOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for _, c := range []struct {
		text    string
		failure error
		want    string
	}{{"first", nil, "first"}, {"broken", io.ErrClosedPipe, "first"}, {"second", nil, "second"}} {
		err := atomicfile.Write(path, func(w io.Writer) error {
			_, err := io.WriteString(w, c.text)
			return errors.Join(err, c.failure)
		})
		got, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); !errors.Is(err, c.failure) || string(got) != c.want || len(entries) != 1 {
			t.Errorf("after %q: got %q among %v, %v", c.text, got, entries, err)
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("others may read the file: %v, %v", info, err)
	}
}
