// Package format refuses what a newer release has stored, in the same words for every format.
package format

import (
	"errors"
	"fmt"
)

// ErrNewer is not damage, and has another remedy.
var ErrNewer = errors.New("use a newer installer")

// Check fails with ErrNewer if the subject's version is past the newest that this release reads.
// A newer format may differ in anything else, so call it before judging the rest.
func Check(subject string, version, newest int) error {
	if version > newest {
		return fmt.Errorf("%s has format %d and this installer reads up to %d; %w", subject, version, newest, ErrNewer)
	}
	return nil
}
