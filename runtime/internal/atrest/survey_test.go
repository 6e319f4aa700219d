package atrest

import (
	"fmt"
	"strings"
	"testing"
)

func TestASurveyFailsOnlyForAKeyThatOpensNothing(t *testing.T) {
	const prefix = "/registry/secrets/"
	box := func(name, letter string) []byte {
		return seal(key{method: secretBox, name: name, secret: secret(letter)}, "", 0)
	}
	for name, c := range map[string]struct {
		values           [][]byte
		failure, warning string
	}{
		"no Secrets":        {},
		"all open":          {values: [][]byte{box("key1", "a")}},
		"one damaged value": {[][]byte{box("key1", "a"), box("key1", "z")}, "", "these Secrets: ns/s1\n"},
		"another secret":    {[][]byte{box("key1", "z")}, `the secretbox key "key1" (ns/s0)`, "ns/s0"},
		"a dropped key":     {[][]byte{box("key1", "a"), box("key0", "z")}, `the secretbox key "key0" (ns/s1)`, "ns/s1"},
		"no identity":       {[][]byte{[]byte("k8s\x00")}, "no encryption", "ns/s0"},
		"a damaged prefix":  {[][]byte{[]byte(encrypted + "\x01private:")}, "an unknown key (ns/s0)", "ns/s0"},
		"many":              {make([][]byte, 12), " and 2 more)", " and 2 more\n"},
	} {
		survey := mustParse(t, fileOf(ruleOf("secrets", boxA))).Survey(prefix)
		for i, value := range c.values {
			survey.Add(fmt.Sprintf("%sns/s%d", prefix, i), value)
		}
		if err := survey.Err(); (err == nil) != (c.failure == "") || !strings.Contains(fmt.Sprint(err), c.failure) {
			t.Errorf("%s: got %v, want %q", name, err, c.failure)
		}
		if got := survey.Warning(); (got == "") != (c.warning == "") || !strings.Contains(got, c.warning) {
			t.Errorf("%s: warns %q, want %q", name, got, c.warning)
		}
	}
}
