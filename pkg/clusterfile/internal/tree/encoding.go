package tree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	bom = "\ufeff"
	// A byte that is not UTF-8 is carried as this private-use rune plus its value, so that a
	// comment in a legacy code page is harmless and survives an edit.
	strayByte = 0x10FE00
)

// Encoding is how a file's text was stored.
type Encoding struct {
	bom   bool
	utf16 binary.AppendByteOrder
}

// DecodeText returns data as UTF-8 without a byte order mark.
func DecodeText(data []byte) (string, Encoding, error) {
	var e Encoding
	var text string
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00")):
		return "", e, errors.New("the file is neither UTF-8 nor UTF-16; save it as UTF-8")
	case bytes.HasPrefix(data, []byte("\xff\xfe")), len(data) > 1 && data[1] == 0:
		e.utf16, text = binary.LittleEndian, fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte("\xfe\xff")), len(data) > 1 && data[0] == 0:
		e.utf16, text = binary.BigEndian, fromUTF16(data, binary.BigEndian)
	default:
		text = fromUTF8(data)
	}
	if e.utf16 != nil && len(data)%2 != 0 {
		return "", e, errors.New("the file starts as UTF-16 but ends in half a character; save it as UTF-8")
	}
	text, e.bom = strings.CutPrefix(text, bom)
	return text, e, nil
}

func fromUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

func fromUTF8(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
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
func (e Encoding) Encode(text string) []byte {
	if e.bom {
		text = bom + text
	}
	var data []byte
	if e.utf16 != nil {
		for _, unit := range utf16.Encode([]rune(text)) {
			data = e.utf16.AppendUint16(data, unit)
		}
		return data
	}
	for _, r := range text {
		if stray(r) {
			data = append(data, byte(r-strayByte))
		} else {
			data = utf8.AppendRune(data, r)
		}
	}
	return data
}
