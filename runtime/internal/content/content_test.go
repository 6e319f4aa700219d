package content

import (
	"errors"
	"io"
	"slices"
	"testing"
)

func TestAStreamMayBeClosedWhileItIsRead(t *testing.T) {
	parts := slices.Repeat(Stream{{Text: []byte("x")}}, 1<<14)
	for range 20 {
		r := parts.Open()
		reading, ended := make(chan struct{}), make(chan error)
		go func() {
			close(reading)
			_, err := io.Copy(io.Discard, r)
			ended <- err
		}()
		<-reading
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
		if err := <-ended; err != nil && !errors.Is(err, io.ErrClosedPipe) {
			t.Fatalf("the read ended with %v", err)
		}
		if n, err := r.Read(make([]byte, 1)); n != 0 || !errors.Is(err, io.ErrClosedPipe) {
			t.Fatalf("a read after Close gave %d bytes and %v", n, err)
		}
	}
}
