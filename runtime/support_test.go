package runtime

import (
	"encoding/json"
	"os"
	"testing"
	"time"
)

// Only the programs of others read a summary, so it is the writing that must stay. The sample is never edited.
func TestASummaryIsWrittenInFormat1(t *testing.T) {
	want, err := os.ReadFile("testdata/summary-1.json")
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.MarshalIndent(SupportSummary{
		Format: supportFormat, Cluster: "prod", Installer: "v1.0.0", Collected: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
		Hosts: 3, Answered: 2, Gaps: []string{"w1 (192.0.2.21): the time ran out"},
	}, "", "  ")
	if err != nil || string(got)+"\n" != string(want) {
		t.Errorf("got %s, %v", got, err)
	}
}
