package checksum

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// abc is the sum of "abc", from FIPS 180-2.
const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func TestASumIsAsSha256sumPrintsIt(t *testing.T) {
	if got := Of([]byte("abc")); got != abc {
		t.Errorf("got %s", got)
	}
}

func TestAStreamIsJudgedForOneWhoReadsOnlyItsSize(t *testing.T) {
	broken := errors.New("broken")
	judge := func(fault error) error { return fault }
	for name, c := range map[string]struct {
		content io.Reader
		want    error
	}{
		"whole":      {strings.NewReader("abc"), nil},
		"altered":    {strings.NewReader("abd"), ErrMismatch},
		"short":      {strings.NewReader("ab"), ErrMismatch},
		"unreadable": {io.MultiReader(strings.NewReader("a"), iotest.ErrReader(broken)), broken},
	} {
		_, err := io.ReadFull(Reader(iotest.OneByteReader(c.content), abc, 3, judge), make([]byte, 3))
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
