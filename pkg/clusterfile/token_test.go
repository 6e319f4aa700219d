package clusterfile

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func TestATokenInAURLIsHiddenLikeAPassword(t *testing.T) {
	for _, login := range []string{"S3CRET", "S3CRET:", "S3CRET:x-oauth-basic", "ops:S3CRET"} {
		c := mustParse(t, minimal+strings.ReplaceAll(`  artifacts: {mirrors: {dl.k8s.io: "https://LOGIN@mirror.example.com"}}
  proxy: {http: "http://LOGIN@proxy.example.com", https: "http://LOGIN@proxy.example.com"}
  containerd:
    config: |
      endpoint = ["https://LOGIN@registry.example.com"]
      [[plugin]]
      env = "HTTPS_PROXY=http://LOGIN@proxy.example.com"
      password = "S3CRET"
`, "LOGIN", login))
		shown, err := json.Marshal(c)
		if err != nil || bytes.Contains(shown, []byte("S3CRET")) {
			t.Errorf("%s: got %s, %v", login, shown, err)
		}
		stored, err := c.Marshal()
		if err != nil || bytes.Contains(stored, []byte("S3CRET")) || bytes.Contains(stored, []byte("@")) {
			t.Fatalf("%s: got %s, %v", login, stored, err)
		}
		if again, err := mustParse(t, string(stored)).Marshal(); !bytes.Equal(again, stored) {
			t.Errorf("%s: the record changes to %s, %v", login, again, err)
		}
		if !strings.Contains(c.Spec.Artifacts.Mirrors["dl.k8s.io"], login) {
			t.Errorf("%s: the real login is lost", login)
		}
	}
}

func TestAFaultQuotesNoToken(t *testing.T) {
	for _, spec := range []string{
		"registry: {external: [{address: URL}]}", "registry: {mirrors: [{registry: URL, urls: [URL]}]}", "artifacts: {mirrors: {URL: URL}}",
		"artifacts: {images: [URL]}", "proxy: {noProxy: [URL]}", "api: {publicAddress: URL}", "addons: [{name: a, chart: URL}]",
		"addons: [{name: a, manifest: URL}]", "addons: [{name: a, repository: URL}]", "etcd: {external: {endpoints: [URL]}}", "nodes: [URL]",
	} {
		_, err := tryParse(minimal + "  " + strings.ReplaceAll(spec, "URL", `"https://s3cret`+strings.Repeat("x", 100)+`@example.com/a"`) + "\n")
		if err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}
