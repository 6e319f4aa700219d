package clusterfile

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Versions chooses the versions that do not follow Kubernetes. An empty one is left to the installer, which never takes it back.
type Versions struct {
	Containerd string `json:"containerd,omitempty" check:"containerdVersion" doc:"A release of containerd 2, such as 2.3.8."`
	Runc       string `json:"runc,omitempty" check:"runcVersion" doc:"A release of runc from 1.1 on, such as 1.4.5."`
	Etcd       string `json:"etcd,omitempty" check:"etcdVersion" doc:"The tag of etcd's image, such as 3.6.14-0."`
}

const threeNumbers = `(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})`

var (
	programVersion = regexp.MustCompile(`^v?` + threeNumbers + `$`)
	etcdTag        = regexp.MustCompile(`^v?` + threeNumbers + `(-\d{1,2})?$`)
	imageDigest    = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// checkProgramVersion allows the releases from oldest on that have its major version.
func checkProgramVersion(s, example, oldest, why string) (string, error) {
	if !programVersion.MatchString(s) {
		return "", fmt.Errorf("%q is not a release; write all three numbers, such as %s", tree.Clip(s), example)
	}
	given, least := version.MustParseGeneric(s), version.MustParseGeneric(oldest)
	switch {
	case given.LessThan(least):
		return "", fmt.Errorf("%s is too old: %s; use %s or later", s, why, oldest)
	case given.Major() != least.Major():
		return "", fmt.Errorf("%s is of a major version that this installer does not know; use one such as %s", s, example)
	}
	return given.String(), nil
}

func checkContainerdVersion(s string) (string, error) {
	return checkProgramVersion(s, "2.3.8", "2.0.0", "it cannot read the installer's config.toml, which has version 3")
}

func checkRuncVersion(s string) (string, error) {
	return checkProgramVersion(s, "1.4.5", "1.1.0", "containerd 2 needs a newer one")
}

// checkEtcdVersion completes a bare release to the tag under which Kubernetes publishes it.
func checkEtcdVersion(s string) (string, error) {
	tag := strings.TrimPrefix(s, "v")
	if !strings.Contains(tag, "-") {
		tag += "-0"
	}
	if _, err := require(etcdTag.MatchString(s), s, "a tag of etcd's image; write it like 3.6.14-0"); err != nil {
		return "", err
	}
	return tag, nil
}

func checkDigest(s string) (string, error) {
	return require(imageDigest.MatchString(s), s, "a digest; write sha256: and 64 lower-case hex digits, as the installer printed it")
}

// etcdMinor is the one for which that release's kubeadm writes etcd's flags.
func etcdMinor(kubernetes Version) string {
	switch {
	case kubernetes.Minor <= 33:
		return "3.5"
	case kubernetes.Minor <= 36:
		return "3.6"
	}
	return "3.7"
}

func (d *decoder) checkVersions() {
	s := &d.cluster.Spec
	for _, program := range [][2]string{{"containerd", s.Versions.Containerd}, {"runc", s.Versions.Runc}} {
		if program[1] != "" && s.Containerd.Existing {
			d.Fault(d.place("spec.versions."+program[0]), "cannot be applied, since containerd.existing leaves containerd and runc alone; update the hosts' own")
		}
	}
	switch tag, minor := s.Versions.Etcd, etcdMinor(s.Kubernetes); {
	case tag == "" || s.Kubernetes == (Version{}):
	case s.Etcd.External.Enabled():
		d.Fault(d.place("spec.versions.etcd"), "cannot be set beside spec.etcd.external, since the masters then run no etcd; update that etcd where it runs")
	case !strings.HasPrefix(tag, minor+"."):
		d.Fault(d.place("spec.versions.etcd"), "%s does not go with Kubernetes %s, which runs etcd %s; name a patch of %[3]s, or remove the field", tag, s.Kubernetes, minor)
	}
}
