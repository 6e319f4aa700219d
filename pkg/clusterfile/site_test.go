package clusterfile_test

import (
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

func parseSections(text string) (*clusterfile.Cluster, error) {
	const head = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: v1.37.2\n  masters: [192.0.2.11]\n  "
	return clusterfile.Parse(strings.NewReader(head+text+"\n"), "Clusterfile", "/site")
}

func TestFaultsInRegistriesAddonsAndHooksAreNamedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"addons: [{manifest: a}]": "lacks name",
		"addons: [{name: a}]":     "exactly one of",
		"addons: [{name: a, manifest: a}, {name: a, manifest: b}]":         "also on line 7",
		"addons: [{name: a, chart: 'oci://example.com/a'}]":                "lacks version",
		"addons: [{name: a, manifest: 'https://u:hunter2@example.com/a'}]": "cannot hold a login",
		"addons: [{name: a, manifest: a, podNetwork: true}]":               "cni: none",
		"addons: a.yaml":   "must be a list",
		"addons: [a.yaml]": "must be a map",
		"hooks: [{name: a, when: never, script: a}]":                                     "before-install",
		"hooks: [{name: a, when: after-install}]":                                        "does nothing",
		"hooks: [{name: a, when: after-remove, files: [{source: a, target: /a}]}]":       "nothing would remove",
		"hooks: [{name: a, when: after-install, files: [{source: a, target: /a/../b}]}]": "absolute path",
		"hooks: [{name: a, when: after-install, files: [{source: a, target: '/a *'}]}]":  "absolute path",
		"registry: {external: [{address: a, password: hunter2}]}":                        "both username and password",
		"registry: {external: [{address: 'https://a'}]}":                                 "no scheme",
		"registry: {local: {images: [a]}}":                                               "not enabled",
		"network: {proxyMode: none}":                                                     "cni: none",
	} {
		_, err := parseSections(text)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "Clusterfile:7") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestTheStoredFormKeepsTheSectionsAndDropsTheirPasswords(t *testing.T) {
	file, err := parseSections(`registry:
    local: {enabled: true, username: a, password: hunter2}
    external: [{address: "[2001:db8::1]:5000", username: a, password: hunter2}]
  addons: [{name: a, chart: a, values: [b, c], timeout: 90s}]
  hooks: [{name: a, when: before-install, files: [{source: a, target: /a, mode: 0644}]}]`)
	if err != nil {
		t.Fatal(err)
	}
	text, err := file.Marshal()
	if err != nil || strings.Contains(string(text), "hunter2") {
		t.Fatalf("%v:\n%s", err, text)
	}
	again, err := clusterfile.Parse(strings.NewReader(string(text)), "stored", "/")
	if err != nil || !again.Spec.Registry.External[0].Password.Prompt || len(again.Spec.Addons[0].Values) != 2 || again.Spec.Hooks[0].Files[0].Mode != "0644" {
		t.Errorf("%v:\n%s", err, text)
	}
	if password, _ := file.Spec.Registry.External[0].Password.Reveal(); password != "hunter2" {
		t.Error("writing the file changed it")
	}
}
