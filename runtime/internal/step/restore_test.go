package step

import "testing"

func TestARestoredRevisionIsAboveAllThatClientsHaveSeen(t *testing.T) {
	const first, second, backedUp = 1_900_000_000, 1_900_000_060, 5000
	once, twice := backedUp+revisionBump(backedUp, first), backedUp+revisionBump(backedUp, second)
	if once <= backedUp || twice-once != 60_000_000 {
		t.Errorf("two restores of one backup start at %d and %d", once, twice)
	}
	if bump := revisionBump(twice, first); bump != 1_000_000_000 {
		t.Errorf("with the clock set back, the bump is %d", bump)
	}
}
