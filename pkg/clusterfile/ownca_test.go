package clusterfile_test

import (
	"strings"
	"testing"
)

func TestAnOwnCANeedsTwoPaths(t *testing.T) {
	for text, want := range map[string]string{
		"{cert: a}":                             "lacks key",
		"{key: a}":                              "lacks cert",
		"a.pem":                                 "must be a map",
		"{cert: a, key: LS0tLS1CRUdJTihunter2}": "not its content",
		`{cert: a, key: "-----BEGIN\nhunter2"}`: "line break",
	} {
		_, err := parseSections("certificates: {ca: " + text + "}")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "Clusterfile:7") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	file, err := parseSections("certificates: {ca: {cert: a.crt, key: ~/a.key}}")
	if err != nil || file.Spec.Certificates.CA.Cert != "/site/a.crt" || file.Spec.Certificates.CA.Key != "~/a.key" {
		t.Errorf("got %+v, %v", file, err)
	}
}
