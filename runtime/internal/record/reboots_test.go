package record

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/installer/installer/runtime/internal/format"
)

func TestRebootsOfFormat1CanBeResumed(t *testing.T) {
	data, err := os.ReadFile("testdata/reboots-1.json")
	if err != nil {
		t.Fatal(err)
	}
	reboots, err := DecodeReboots(data)
	key, touched := RoundKey{"1a", "2b"}, time.Date(2026, 12, 31, 7, 5, 0, 0, time.UTC)
	round, open := reboots.Open(key, touched.Add(RoundLife))
	if err != nil || !open || !round.Turns["m1"].Done || round.Turns["m2"] != (Turn{Boot: "5d69a2a8-1524-4ff2-a63e-aa63fbac869d"}) || round.Began.Nanosecond() != 5e8 {
		t.Errorf("got %+v, %v", reboots, err)
	}
	if _, open := reboots.Open(key, touched.Add(RoundLife+time.Second)); open {
		t.Error("the round never lapses")
	}
}

func TestNewerRebootsAreRefusedAndDamagedOnesAreNone(t *testing.T) {
	if _, err := DecodeReboots([]byte(`{"format": 2, "rounds": "other"}`)); !errors.Is(err, format.ErrNewer) {
		t.Errorf("a newer one gave %v", err)
	}
	if r, err := DecodeReboots([]byte(`{"format": 1, "rounds": [{"job": 7}]}`)); err != nil || r.Rounds != nil {
		t.Errorf("a damaged one gave %+v, %v", r, err)
	}
}
