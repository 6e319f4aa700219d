package support

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
)

// PieceLimit is the most that is kept of one log or command.
const PieceLimit = 2 << 20

// Tail gives the end of a text that reaches PieceLimit. It starts at a line, since half a secret no longer looks like one.
func Tail(text string) string {
	if len(text) < PieceLimit {
		return text
	}
	_, whole, _ := strings.Cut(text[len(text)-PieceLimit:], "\n")
	return "[the start is left out]\n" + whole
}

// AddPieces stores in a folder what support.sh prints, until it ends or has given more than budget bytes.
// It counts the pieces, which stay in the archive even after an error.
func (a *Archive) AddPieces(folder string, from io.Reader, budget int) (pieces int, err error) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, 2*PieceLimit)
	for left := budget; lines.Scan(); pieces++ {
		// The name comes last, so a piece that was cut short has none.
		encoded, name, _ := strings.Cut(lines.Text(), " ")
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || confined(name) == "/" {
			return pieces, errors.Join(lines.Err(), errors.New("its answer broke off"))
		}
		// Each file also costs a header.
		left -= len(data) + 512
		if left < 0 {
			return pieces, fmt.Errorf("its %d MiB were used up, so %s and what follows are left out", budget>>20, confined(name)[1:])
		}
		a.Add(folder+confined(name), Tail(string(data)))
	}
	return pieces, lines.Err()
}
