package main

import "testing"

func TestABatchIsANumberOrAShareOfTheWorkers(t *testing.T) {
	// Zero stands for an error.
	for text, want := range map[string]int{"1": 1, "30": 30, " 3 ": 3, "25%": 2, "1%": 1, "100%": 10, "0": 0, "-1": 0, "0%": 0, "101%": 0, "": 0, "%": 0, "1.5": 0, "two": 0} {
		if got, err := batchSize(text, 10); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}
