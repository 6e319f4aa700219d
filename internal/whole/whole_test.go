package whole_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/installer/installer/internal/whole"
)

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for _, c := range []struct {
		text    string
		failure error
		want    string
	}{{"first", nil, "first"}, {"broken", io.ErrClosedPipe, "first"}, {"second", nil, "second"}} {
		temp, err := os.CreateTemp(dir, "temp")
		if err != nil {
			t.Fatal(err)
		}
		err = whole.Replace(path, temp, func(w io.Writer) error {
			_, err := io.WriteString(w, c.text)
			return errors.Join(err, c.failure)
		})
		got, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); !errors.Is(err, c.failure) || string(got) != c.want || len(entries) != 1 {
			t.Errorf("after %q: got %q among %v, %v", c.text, got, entries, err)
		}
	}
}
