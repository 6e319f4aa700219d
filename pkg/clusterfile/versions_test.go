package clusterfile_test

import (
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

func parseWithVersions(kubernetes, rest string) (*clusterfile.Cluster, error) {
	text := "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: " + kubernetes + "\n  masters: [192.0.2.11]\n  " + rest + "\n"
	return clusterfile.Parse(strings.NewReader(text), "Clusterfile", "/")
}

func TestVersionsAreReadInEachUsualSpelling(t *testing.T) {
	want := clusterfile.Versions{Containerd: "2.3.8", Runc: "1.4.5", Etcd: "3.6.14-0"}
	for _, text := range []string{"{containerd: 2.3.8, runc: 1.4.5, etcd: 3.6.14-0}", "{containerd: v2.3.8, runc: v1.4.5, etcd: v3.6.14}"} {
		if file, err := parseWithVersions("v1.34.3", "versions: "+text); err != nil || file.Spec.Versions != want {
			t.Errorf("%s: got %+v, %v", text, file, err)
		}
	}
}

func TestVersionsThatCannotWorkAreRefusedOnce(t *testing.T) {
	for _, c := range [][3]string{
		{"v1.33.4", "versions: {etcd: 3.6.14-0}", "which runs etcd 3.5"},
		{"v1.34.3", "versions: {etcd: 3.5.33-0}", "which runs etcd 3.6"},
		{"v1.36.3", "versions: {etcd: 3.60.1-0}", "which runs etcd 3.6"},
		{"v1.37.2", "versions: {etcd: 3.6.14-0}", "which runs etcd 3.7"},
		{"v1.34.3", "versions: {etcd: latest}", "a tag of etcd's image"},
		{"v1.34.3", "versions: {containerd: 1.7.28}", "cannot read the installer's config.toml"},
		{"v1.34.3", "versions: {containerd: 3.0.0}", "major version"},
		{"v1.34.3", "versions: {runc: 1.0.3}", "too old"},
		{"v1.34.3", "versions: {runc: 1.4}", "all three numbers"},
		{"v1.34.3", "versions: {runc: 1.4.5/../x}", "all three numbers"},
		{"v1.34.3", "versions: {runc: 1.4.5}\n  containerd: {existing: true}", "versions.runc: cannot be applied"},
		{"v1.34.3", "versions: {containerd: 2.3.8}\n  containerd: {existing: true}", "versions.containerd: cannot be applied"},
		{"v1.34.3", "versions: {etcd: 3.6.14-0}\n  " + externalEtcd, "cannot be set beside spec.etcd.external"},
		{"v1.34.3", "artifacts: {acceptDigests: [abc]}", "is not a digest"},
	} {
		if _, err := parseWithVersions(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want %q", c[1], err, c[2])
		}
	}
}

func FuzzAVersionThatIsTakenReadsBackTheSame(f *testing.F) {
	f.Add("v2.3.8", "1.4.5", "3.6.14")
	f.Add("2.0.0", "01.1.0", "3.6.14-10")
	f.Fuzz(func(t *testing.T, containerd, runc, etcd string) {
		file, err := parseWithVersions("v1.34.3", "versions: {containerd: "+containerd+", runc: "+runc+", etcd: "+etcd+"}")
		if err != nil {
			return
		}
		text, err := file.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		if again, err := clusterfile.Parse(strings.NewReader(string(text)), "stored", "/"); err != nil || again.Spec.Versions != file.Spec.Versions {
			t.Errorf("%+v is stored as:\n%s%v", file.Spec.Versions, text, err)
		}
	})
}
