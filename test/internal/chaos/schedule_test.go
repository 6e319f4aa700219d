package chaos

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func drawn(seed uint64, rounds int) []Round { return slices.Collect(Between(Draw(seed), 1, rounds)) }

func TestASeedAlwaysGivesTheSameScheduleAndThatCanBeReadBack(t *testing.T) {
	rounds := drawn(1, 50)
	if !reflect.DeepEqual(rounds, drawn(1, 50)) || reflect.DeepEqual(rounds, drawn(2, 50)) {
		t.Fatal("the schedule does not follow from the seed")
	}
	var saved bytes.Buffer
	for _, r := range rounds {
		if err := json.NewEncoder(&saved).Encode(r); err != nil {
			t.Fatal(err)
		}
	}
	if read, err := ReadSchedule(&saved); err != nil || !reflect.DeepEqual(read, rounds) {
		t.Errorf("it reads back otherwise: %v", err)
	}
	if part := slices.Collect(Between(Draw(1), 7, 9)); !reflect.DeepEqual(part, rounds[6:9]) {
		t.Errorf("rounds 7 to 9 are %v", part)
	}
}

func TestSchedulesHaveEveryOperationAndFaultAndKeepThreeMasters(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(10) {
		shape := firstShape()
		for _, r := range drawn(seed, 40) {
			if r.Before.String() != shape.String() || len(r.After.Masters) < 3 || len(r.After.Workers) < 1 {
				t.Fatalf("seed %d, after %s: %s", seed, shape, r)
			}
			shape, seen[r.Operation.Name] = r.After, true
			seen["stale"], seen["rival"] = seen["stale"] || r.Stale != nil, seen["rival"] || r.Rival != nil
			for _, f := range r.Faults {
				seen[string(f.Kind)] = true
			}
		}
	}
	wanted := strings.Fields("apply status join delete reconfigure upgrade reboot rotate renew backup restore stale rival")
	for _, w := range faultWeights() {
		wanted = append(wanted, string(w.value))
	}
	for _, name := range wanted {
		if !seen[name] {
			t.Errorf("no schedule has: %s", name)
		}
	}
}

const soundRound = `{"Before":{"Masters":["m1"]},"Operation":{"Command":"status"},"Faults":[{"Kind":"power cut","Host":"m2"}]}`

func TestAScheduleThatWasEditedWronglyIsRefusedByItsCause(t *testing.T) {
	for want, edit := range map[string][2]string{
		`"m9" is none of the hosts`:       {"m2", "m9"},
		`"operator" is none of the hosts`: {"m2", "operator"},
		`"flood" is no kind of fault`:     {"power cut", "flood"},
		"lacks a command":                 {"status", " "},
		`unknown field "Hots"`:            {"Host", "Hots"},
		"EOF":                             {soundRound, ""},
	} {
		if _, err := ReadSchedule(strings.NewReader(strings.Replace(soundRound, edit[0], edit[1], 1))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzReadSchedule(f *testing.F) {
	f.Add(soundRound)
	f.Fuzz(func(t *testing.T, text string) {
		rounds, err := ReadSchedule(strings.NewReader(text))
		if (err == nil) != (len(rounds) > 0) {
			t.Errorf("%d rounds, and %v", len(rounds), err)
		}
	})
}

func TestTheRoundsThatFoundFaultsCanBeRead(t *testing.T) {
	text, err := os.ReadFile("testdata/found.jsonl")
	if rounds, failure := ReadSchedule(bytes.NewReader(text)); err != nil || len(rounds) != bytes.Count(text, []byte("\n")) {
		t.Errorf("%d rounds: %v %v", len(rounds), err, failure)
	}
}

func TestEachRuleCanStillBeTakenOut(t *testing.T) {
	for _, r := range rules() {
		if _, err := r.edited("../../.."); err != nil {
			t.Error(err)
		}
		if err := r.Round.validate(); err != nil {
			t.Errorf("%s: %v", r.name, err)
		}
	}
}
