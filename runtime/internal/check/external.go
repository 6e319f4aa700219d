package check

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/refusal"
)

const (
	// etcdCheck names the connection test in findings and in spec.preflight.ignore.
	etcdCheck = "etcd"
	// kubeadmsOldestEtcd is what kubeadm 1.34.3 demands. Its other releases differ, so an older etcd is only warned of.
	kubeadmsOldestEtcd = "3.5.24"
)

// externalEtcd judges the trials. One that failed stops the run only where stops says so, and is otherwise a warning.
func (c checker) externalEtcd(stops cluster.Pick) (findings []preflight.Finding) {
	if failure := c.External.Failure; failure != nil {
		return []preflight.Finding{findingOf(refusal.Inputs.Of(failure))}
	}
	if slices.Contains(c.File.Spec.Preflight.Ignore, etcdCheck) {
		return nil
	}
	old := map[string]bool{}
	for _, t := range c.External.Trials {
		f := preflight.Finding{Host: c.Snap.Label(t.Master), Check: etcdCheck, Severity: preflight.Warn}
		release, _ := version.ParseGeneric(t.Answer.Version) // None was told.
		switch {
		case t.Err != nil:
			f.Message, f.Remedy = t.Problem(c.Snap.Now), trialRemedy(t.Err)
			if stops(t.Master) {
				f.Severity = preflight.Fail
			}
		case release != nil && release.LessThan(version.MustParseGeneric(kubeadmsOldestEtcd)) && stops(t.Master) && !old[t.Endpoint.URL]:
			old[t.Endpoint.URL] = true
			f.Message = fmt.Sprintf("etcd at %s is %s, and kubeadm may demand %s", t.Endpoint.URL, release, kubeadmsOldestEtcd)
			f.Remedy = "upgrade it, or add ExternalEtcdVersion to spec.preflight.ignore"
		default:
			continue
		}
		findings = append(findings, f)
	}
	return findings
}

func trialRemedy(err error) string {
	if errors.Is(err, etcd.ErrTLS) {
		return "correct the caFile, certFile, keyFile or endpoint in spec.etcd.external, then run the same command again"
	}
	return "see that this member is healthy and open to this master, or correct spec.etcd.external.endpoints, then run the same command again"
}
