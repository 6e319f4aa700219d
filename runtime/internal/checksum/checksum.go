// Package checksum gives SHA-256 sums as sha256sum prints them, and holds streams to them.
package checksum

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
)

// Empty is the sum of no data.
const Empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// Of is the sum of data.
func Of(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Hex is the sum of what h has been given so far.
func Hex(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)) }

// ErrMismatch says that a stream did not have its sum.
var ErrMismatch = errors.New("the checksum does not match")

// Reader passes r on. At its end, judge is given nil, ErrMismatch or r's failure, and an error from it fails the read.
func Reader(r io.Reader, sum string, size int64, judge func(error) error) io.Reader {
	return &reader{source: r, sum: sum, left: size, judge: judge, hash: sha256.New()}
}

type reader struct {
	source io.Reader
	sum    string
	left   int64
	judge  func(error) error
	hash   hash.Hash
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.hash.Write(p[:n])
	r.left -= int64(n)
	var fault error
	switch {
	case err == nil && r.left > 0: // The last byte is judged too, since a caller who knows the size never asks for EOF.
		return n, nil
	case err != nil && !errors.Is(err, io.EOF):
		fault = err
	case Hex(r.hash) != r.sum:
		fault = ErrMismatch
	}
	fault = r.judge(fault)
	if fault != nil {
		return 0, fault
	}
	return n, err
}
