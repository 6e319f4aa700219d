package clusterfile

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Fault is one thing wrong with a file. Line is 0 and Field empty where the fault has none.
type Fault struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// String writes file:line: field: message, without the parts that are empty.
func (f Fault) String() string {
	place := tree.Printable(f.File)
	if f.Line > 0 {
		place += ":" + strconv.Itoa(f.Line)
	}
	return strings.Join(slices.DeleteFunc([]string{place, f.Field, f.Message}, func(s string) bool { return s == "" }), ": ")
}

// Faults is everything that is wrong with a file, in the order of its lines.
type Faults []Fault

// Error gives one fault a line.
func (f Faults) Error() string { return strings.Join(f.lines(), "\n") }

func (f Faults) lines() (lines []string) {
	for _, fault := range f {
		lines = append(lines, fault.String())
	}
	return lines
}

func faultsOf(name string, notes []tree.Note) Faults {
	faults := make(Faults, len(notes))
	for i, n := range notes {
		faults[i] = Fault{name, n.Line, n.Field, n.Message}
	}
	slices.SortStableFunc(faults, func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
	return faults
}

// unplaced takes the lines out of the faults of a file that the user has not seen.
func unplaced(err error) error {
	faults, ok := errors.AsType[Faults](err)
	if !ok {
		return err
	}
	for i := range faults {
		faults[i].Line = 0
	}
	return faults
}
