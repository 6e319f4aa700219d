package clusterfile

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestASecretPrintsUnderNoVerb(t *testing.T) {
	secret := LiteralSecret("hunter2")
	hidden := struct{ ssh SSH }{SSH{Password: secret}}
	for _, verb := range strings.Fields("%v %+v %#v %s %q %x %d %p %T") {
		text := fmt.Sprintf(strings.Repeat(verb, 4), secret, &secret, hidden, hidden.ssh)
		if strings.Contains(text, "hunter2") || strings.Contains(text, "68756e74") {
			t.Errorf("%s prints %s", verb, text)
		}
	}
}

func TestNoOutputHoldsASecret(t *testing.T) {
	text := minimal + `  ssh: {password: hunter2, sudoPassword: hunter2!, bastion: {address: b, password: hunter2}}
  nodes: [{address: n1, ssh: {password: hunter22, passphrase: hunter2}}]
  proxy: {http: "http://me:hunter2@p:3128"}
  artifacts: {mirrors: {a.example.com: "https://me:hunter2@m"}}
  containerd: {config: "[a.auth]\nusername = 'me'\npassword = 'hunter2'"}
`
	c := mustParse(t, text)
	asJSON, err1 := json.Marshal(c)
	stored, err2 := c.Marshal()
	converted, warnings, err3 := Convert(strings.NewReader(text), "f", "/")
	all := fmt.Sprintf("%s %s %s %s", asJSON, stored, converted, warnings)
	if err1 != nil || err2 != nil || err3 != nil || strings.Contains(all, "hunter2") {
		t.Errorf("%v %v %v: %s", err1, err2, err3, all)
	}
	wantAll(t, string(stored), "prompt: true", "http://p:3128", "username")
	wantAll(t, string(converted), "env: SSH_PASSWORD\n", "env: SSH_PASSWORD_2\n", "env: SUDO_PASSWORD")
	wantAll(t, c.Spec.Artifacts.Mirrors["a.example.com"]+c.Spec.Proxy.HTTP, "hunter2@m", "hunter2@p")
}

func TestAPasswordThatYAMLWouldMisreadIsRefusedWithoutBeingShown(t *testing.T) {
	for _, line := range []string{
		"password: !hunter2", "password: *hunter2", "password: &hunter2", "password: {hunter2}", "password: [hunter2]",
		"password: @hunter2", `password: "hunter2\nx"`, "password: {env: $hunter2}", "password:hunter2", "{password:hunter2}",
	} {
		if _, err := tryParse(minimal + "  ssh:\n    " + line + "\n"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestRevealReadsEachKindOfSecret(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("SET", "a b\n")
	t.Setenv("UNSET", "")
	if err := WriteFile(filepath.Join(home, "pw"), []byte(" $(x) \r\n")); err != nil {
		t.Fatal(err)
	}
	for secret, want := range map[Secret]string{
		LiteralSecret("012345"): "012345", {Env: "SET"}: "a b", {File: "~/pw"}: " $(x) ",
		{Env: "UNSET"}: "", {File: "~/missing"}: "", {Prompt: true}: "",
	} {
		if got, err := secret.Reveal(); got != want || (err != nil) != (want == "") {
			t.Errorf("%v: got %q, %v", secret, got, err)
		}
	}
}
