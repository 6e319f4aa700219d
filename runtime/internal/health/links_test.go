package health

import (
	"fmt"
	"testing"

	"github.com/installer/installer/runtime/internal/plan"
)

func TestSilenceIsACutOnlyIfTheSameNodeAnswersAnother(t *testing.T) {
	for want, answered := range map[string]map[link]bool{
		"map[]":              {{"a", "c"}: false, {"b", "c"}: false, {"c", "a"}: true},
		"map[a:[c]]":         {{"a", "c"}: false, {"b", "c"}: true},
		"map[a:[b c] b:[c]]": {{"a", "c"}: false, {"a", "b"}: false, {"b", "c"}: false, {"d", "b"}: true, {"d", "c"}: true},
	} {
		if got := fmt.Sprint(cutLinks(answered)); got != want {
			t.Errorf("%v: got %s, want %s", answered, got, want)
		}
	}
}

func TestEveryPairOfUpToNineNodesIsTried(t *testing.T) {
	var ring []plan.Node
	for size := 1; size <= 9; size++ {
		ring = append(ring, plan.Node{ID: fmt.Sprint(size)})
		pairs := map[link]bool{}
		for i, from := range ring {
			for _, to := range following(ring, i) {
				pairs[link{min(from.ID, to.ID), max(from.ID, to.ID)}] = true
			}
		}
		if want := size * (size - 1) / 2; len(pairs) != want {
			t.Errorf("%d nodes: %d pairs, want %d", size, len(pairs), want)
		}
	}
}
