package atrest

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

const header = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n"

// secret gives 32 bytes of one letter.
func secret(letter string) string { return strings.Repeat(letter, 32) }

func encoded(secret string) string { return base64.StdEncoding.EncodeToString([]byte(secret)) }

func keyed(provider, name, letter string) string {
	return fmt.Sprintf("{%s: {keys: [{name: %s, secret: %q}]}}", provider, name, encoded(secret(letter)))
}

func ruleOf(resources string, providers ...string) string {
	return fmt.Sprintf("  - resources: [%s]\n    providers: [%s]\n", resources, strings.Join(providers, ", "))
}

func fileOf(rules ...string) []byte { return []byte(header + strings.Join(rules, "")) }

const (
	plain = "{identity: {}}"
	vault = "{kms: {apiVersion: v2, name: vault, endpoint: 'unix:///run/kms.sock'}}"
)

var (
	boxA, boxB = keyed("secretbox", "key1", "a"), keyed("secretbox", "key2", "b")
	usual      = fileOf(ruleOf("secrets", boxA, plain))
)

func mustParse(t *testing.T, data []byte) *Config {
	t.Helper()
	config, err := Parse(data)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, data)
	}
	return config
}

func TestParseTakesWhatAnAPIServerDoes(t *testing.T) {
	for _, data := range [][]byte{
		usual,
		fileOf(ruleOf("events", plain), ruleOf("secrets, '*.apps'", vault, boxA), ruleOf("secrets", boxB), ruleOf("'*.*'", boxA)),
		fileOf(ruleOf("secrets", "{aescbc: {keys: [{name: k, secret: "+encoded("0123456789abcdef")+"}]}}")),
		fileOf(ruleOf("secrets", "{kms: {name: old, endpoint: 'unix:///k', cachesize: -1, timeout: 3s}}")),
		[]byte(`{"apiVersion":"v1","kind":"EncryptionConfig","resources":[{"resources":["secrets"],"providers":[{"identity":{}}]}]}`),
	} {
		mustParse(t, data)
	}
}

func TestParseRefusesWhatAnAPIServerDoesAndQuotesNoKey(t *testing.T) {
	key := encoded(secret("a"))
	edit := func(old, new string) []byte { return []byte(strings.Replace(string(usual), old, new, 1)) }
	kms := func(fields string) []byte { return fileOf(ruleOf("secrets", "{kms: {"+fields+"}}")) }
	for _, c := range []struct {
		want string
		data []byte
	}{
		{"is empty", []byte(" \n")},
		{"cut short", usual[:len(usual)-30]},
		{"cut short", []byte("{apiVersion: v1}")},
		{"not valid YAML", edit(`"`+key+`"`, "*"+key[:40])},
		{"not valid YAML, at line 5", edit("name: key1", key+": 1, "+key+": 2")},
		{"wrong type", edit("key1", "1")},
		{"not an EncryptionConfiguration", edit("/v1", "/v2")},
		{"unknown or repeated field", edit("secret: ", "secret ")},
		{"unknown or repeated field", edit("name:", "Name:")},
		{"lists no resources", fileOf()},
		{"names no resource", fileOf(ruleOf("", boxA))},
		{"has no provider", fileOf(ruleOf("secrets"))},
		{"exactly one of", edit(plain, "{identity: }")},
		{"exactly one of", edit("{secretbox:", "{identity: {}, secretbox:")},
		{"has no key", fileOf(ruleOf("secrets", "{aesgcm: {keys: []}}"))},
		{"has no name", edit("name: key1, ", "")},
		{"not base64", edit(key, key[:42])},
		{"secretbox takes 32", edit(key, encoded(secret("a")[:16]))},
		{"AES takes", fileOf(ruleOf("secrets", keyed("aescbc", "k", "aa")))},
		{"capital letters", edit("[secrets]", "["+key+"]")},
		{"twice", edit("[secrets]", "[secrets, secrets.]")},
		{"wildcard other than", edit("[secrets]", "['*']")},
		{"wildcard other than", edit("[secrets]", "['secrets.*']")},
		{"cannot be encrypted", edit("[secrets]", "[events.events.k8s.io]")},
		{"beside a wildcard", edit("[secrets]", "[secrets, '*.']")},
		{"earlier wildcard", fileOf(ruleOf("'*.'", boxA), ruleOf("secrets", boxA))},
		{"earlier wildcard", fileOf(ruleOf("'*.*'", boxA), ruleOf("'*.*'", boxB))},
		{"earlier KMS provider", fileOf(ruleOf("secrets", vault), ruleOf("configmaps", vault))},
		{"apiVersion other than", kms("apiVersion: v3, name: k, endpoint: 'unix:///k'")},
		{"colon", kms("apiVersion: v2, name: 'a:b', endpoint: 'unix:///k'")},
		{"unix://", kms("name: k, endpoint: /k")},
		{"cachesize", kms("apiVersion: v2, name: k, endpoint: 'unix:///k', cachesize: 5")},
		{"timeout", kms("name: k, endpoint: 'unix:///k', timeout: 0s")},
	} {
		if _, err := Parse(c.data); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), key[:8]) {
			t.Errorf("got %v, want %q, for:\n%s", err, c.want, c.data)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(usual)
	f.Add(usual[:100])
	f.Add(fileOf(ruleOf("secrets, '*.apps'", vault, keyed("aescbc", "k", "a")), ruleOf("'*.*'", keyed("aesgcm", "k", "a"))))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := Parse(data)
		if err != nil {
			if strings.Contains(err.Error(), encoded(secret("a"))[:8]) {
				t.Fatalf("a key is quoted: %v", err)
			}
			return
		}
		for _, k := range config.file.keysFor(resource{name: "secrets"}) {
			config.Opens("secrets", "/k", append([]byte(encrypted+string(k.method)+":"+k.name+":"), data...))
		}
		merged, err := Merge(data, usual)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := Merge(merged, data, usual); err != nil || string(again) != string(merged) {
			t.Fatalf("a second merge gives %v and:\n%s", err, again)
		}
	})
}
