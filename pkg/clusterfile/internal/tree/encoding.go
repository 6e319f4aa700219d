package tree

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const (
	bom = "\ufeff"
	// A byte that is not UTF-8 is carried as this private-use rune plus its value, so that a comment in a legacy
	// code page is harmless and survives an edit. A decoder would need the code page's name, or lose the byte.
	strayByte = 0x10FE00
)

// Encoding is how a file's text was stored.
type Encoding struct {
	bom bool
	// utf16 is nil for UTF-8.
	utf16 encoding.Encoding
}

// DecodeText returns data as UTF-8 without a byte order mark.
func DecodeText(data []byte) (text string, e Encoding, err error) {
	// YAML starts with a byte order mark or with ASCII, so two bytes tell UTF-16 and its order.
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00")):
		return "", e, errors.New("the file is neither UTF-8 nor UTF-16; save it as UTF-8")
	case bytes.HasPrefix(data, []byte("\xff\xfe")), len(data) > 1 && data[1] == 0:
		e.utf16 = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")), len(data) > 1 && data[0] == 0:
		e.utf16 = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	switch {
	case e.utf16 == nil:
		text = fromUTF8(data)
	case len(data)%2 != 0:
		err = errors.New("the file starts as UTF-16 but ends in half a character; save it as UTF-8")
	default:
		text, err = e.utf16.NewDecoder().String(string(data))
	}
	text, e.bom = strings.CutPrefix(text, bom)
	return text, e, err
}

func fromUTF8(data []byte) string {
	var b strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			r = strayByte + rune(data[0])
		}
		b.WriteRune(r)
		data = data[size:]
	}
	return b.String()
}

func stray(r rune) bool { return r >= strayByte && r <= strayByte+0xff }

// Encode is the reverse of DecodeText.
func (e Encoding) Encode(text string) (data []byte, err error) {
	if e.bom {
		text = bom + text
	}
	if e.utf16 != nil {
		return e.utf16.NewEncoder().Bytes([]byte(text))
	}
	for _, r := range text {
		if stray(r) {
			data = append(data, byte(r-strayByte))
		} else {
			data = utf8.AppendRune(data, r)
		}
	}
	return data, nil
}
