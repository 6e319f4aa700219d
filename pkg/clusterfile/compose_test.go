package clusterfile

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

func TestAComposedFileReadsAsTheSettingsThatItWasMadeOfWithTheirSecrets(t *testing.T) {
	secrets := head + `  ssh: {password: "007", sudoPassword: "007", bastion: {address: b, password: "{env: X}"}}
  masters: [{address: 198.51.100.1, ssh: {password: "# two words"}, labels: {env: prod}}]
  proxy: {https: "http://user:hunter2@proxy:3128"}
  containerd: {config: "[a]\npassword = 'hunter2'\n"}
`
	for _, text := range []string{minimal, secrets, sample(t, "full"), sample(t, "external")} {
		want := mustParse(t, text)
		composed, err := Compose("other", want.Spec, nil, "/site")
		if err != nil {
			t.Fatal(err)
		}
		if got := mustParse(t, string(composed)); got.Metadata.Name != "other" || !reflect.DeepEqual(got.Spec, want.Spec) {
			t.Errorf("%s\nbecame:\n%s", text, composed)
		}
	}
}

func TestAComposedFileHasItsDocumentsAndNoDefaults(t *testing.T) {
	const kubelet = "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	s := mustParse(t, minimal).Spec
	text, err := Compose("prod", s, []byte(kubelet+"maxPods: 77\n---\n{apiVersion: kubeadm.k8s.io/v1beta4, kind: InitConfiguration}\n"), "/site")
	if want := "  masters:\n    - 198.51.100.1\n" + kubelet + "maxPods: 77\n"; err != nil || !strings.HasSuffix(string(text), want) {
		t.Errorf("got %v and:\n%s", err, text)
	}
	_, err = Compose("prod", s, []byte(kubelet+"maxPods: -1\n"), "/site")
	if faults, _ := errors.AsType[Faults](err); len(faults) != 1 || !strings.Contains(faults[0].Field, "maxPods") {
		t.Errorf("got %v, want a fault in maxPods", err)
	}
}
