package lists

import (
	"strings"
	"testing"
)

func TestAnIndexFindsTheFirstItemAlsoOnceItsListHasChanged(t *testing.T) {
	items := append(make([]string, 0, 4), "a", "B", "b")
	index := NewIndex(items, strings.ToLower)
	for _, c := range []struct {
		list      string
		items     []string
		key, want string
	}{
		{"same", items, "b", "B"},
		{"same", items, "c", ""},
		{"grown", append(items, "C"), "c", "C"},
		{"cut", items[:1], "b", ""},
		{"replaced", []string{"C", "d", "A"}, "a", "A"},
		{"empty", nil, "a", ""},
	} {
		if got, found := index.Find(c.items, strings.ToLower, c.key); got != c.want || found != (c.want != "") {
			t.Errorf("%s in the %s list: got %q, %t", c.key, c.list, got, found)
		}
	}
}
