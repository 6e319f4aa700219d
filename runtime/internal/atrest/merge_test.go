package atrest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// describe names a resource's keys in order, each with the letter that its secret is made of.
func describe(c *Config, name string) string {
	var keys []string
	for _, k := range c.file.keysFor(parseResource(name)) {
		keys = append(keys, strings.TrimSuffix(fmt.Sprintf("%s=%.1s", k.name, k.secret), "="))
		if k.method == identity {
			keys[len(keys)-1] = "plain"
		}
	}
	return strings.Join(keys, " ")
}

func TestMergeKeepsABaseThatLacksNothing(t *testing.T) {
	base := append([]byte("# rotated by hand\n"), fileOf(ruleOf("'*.'", boxB, boxA, plain))...)
	if got, err := Merge(base, usual, base); err != nil || !bytes.Equal(got, base) {
		t.Errorf("got %v and:\n%s", err, got)
	}
}

func TestMergeAddsKeysForReadingOnly(t *testing.T) {
	for name, c := range map[string]struct {
		base, other []byte
		want        map[string]string
	}{
		"a newer key":               {usual, fileOf(ruleOf("secrets", boxB, boxA)), map[string]string{"secrets": "key1=a plain key2=b"}},
		"one name for two secrets":  {usual, fileOf(ruleOf("secrets", keyed("secretbox", "key1", "z"))), map[string]string{"secrets": "key1=a plain key1=z"}},
		"a resource of the other's": {usual, fileOf(ruleOf("secrets, configmaps", boxA)), map[string]string{"configmaps": "plain key1=a", "pods": "plain"}},
		"a resource of the base's":  {fileOf(ruleOf("secrets, configmaps", boxA)), usual, map[string]string{"configmaps": "key1=a plain"}},
		"the other's wildcard":      {usual, fileOf(ruleOf("'*.*'", boxB)), map[string]string{"secrets": "key1=a plain key2=b", "jobs.batch": "plain key2=b"}},
		"the base's wildcard":       {fileOf(ruleOf("'*.'", boxB)), usual, map[string]string{"secrets": "key2=b key1=a plain"}},
		"a KMS for one more resource": {
			fileOf(ruleOf("secrets", vault)), fileOf(ruleOf("secrets, configmaps", vault)), map[string]string{"secrets": "vault", "configmaps": "plain vault"},
		},
	} {
		merged, err := Merge(c.base, c.other)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for resource, want := range c.want {
			if got := describe(mustParse(t, merged), resource); got != want {
				t.Errorf("%s: %s has %q, want %q", name, resource, got, want)
			}
		}
	}
}

func TestMergeFailsRatherThanDropAKey(t *testing.T) {
	if _, err := Merge(usual, fileOf(ruleOf("'*.*'", vault))); !errors.Is(err, ErrConflict) {
		t.Errorf("a KMS that would be named twice: %v", err)
	}
	if _, err := Merge(usual, usual[:100]); err == nil || !strings.HasPrefix(err.Error(), "copy 2 ") {
		t.Errorf("a damaged copy: %v", err)
	}
}

func randomFile(random *rand.Rand, providers []string) []byte {
	names := []string{"secrets", "configmaps", "deployments.apps", "'*.'", "'*.apps'", "'*.*'"}
	some := func(from []string) (picked []string) {
		for range 1 + random.IntN(2) {
			picked = append(picked, from[random.IntN(len(from))])
		}
		return picked
	}
	for {
		var rules []string
		for range 1 + random.IntN(3) {
			rules = append(rules, ruleOf(strings.Join(some(names), ", "), some(providers)...))
		}
		if _, err := Parse(fileOf(rules...)); err == nil {
			return fileOf(rules...)
		}
	}
}

func TestAnyMergeWritesAsItsBaseAndReadsEveryCopy(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		providers := []string{plain, boxA, boxB, keyed("secretbox", "key1", "z"), keyed("aesgcm", "key1", "a"), keyed("aescbc", "key1", "c")}
		withKMS := seed%4 == 0
		if withKMS {
			providers = append(providers, vault)
		}
		copies := [][]byte{randomFile(random, providers), randomFile(random, providers), randomFile(random, providers)}
		merged, err := Merge(copies[0], copies[1:]...)
		if withKMS && errors.Is(err, ErrConflict) {
			continue
		} else if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		repeated, _ := Merge(copies[0], copies[1:]...)
		settled, _ := Merge(merged, copies...)
		if !bytes.Equal(repeated, merged) || !bytes.Equal(settled, merged) {
			t.Fatalf("seed %d: the result is not stable", seed)
		}
		result := mustParse(t, merged)
		for i, data := range copies {
			config := mustParse(t, data)
			for _, name := range []string{"secrets", "configmaps", "pods", "deployments.apps", "daemonsets.apps", "jobs.batch"} {
				keys := config.file.keysFor(parseResource(name))
				if i == 0 && !keys[0].same(result.file.keysFor(parseResource(name))[0]) {
					t.Fatalf("seed %d: %s is written in another way", seed, name)
				}
				if slices.ContainsFunc(keys, func(k key) bool { return !result.Opens(name, "/k", seal(k, "/k", 0)) }) {
					t.Fatalf("seed %d: %s of copy %d cannot be read", seed, name, i)
				}
			}
		}
	}
}
