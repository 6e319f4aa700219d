package steps

import (
	"errors"

	"github.com/installer/installer/pkg/clusterfile"
)

// useOwnCA swaps the new cluster's CA for the one that the file names, if it names one.
func (r *Runner) useOwnCA() error {
	settings := r.files.Spec.Certificates
	switch {
	case settings.CA == clusterfile.OwnCA{}:
		return nil
	case r.Inputs.OwnCA == nil:
		return errors.New("spec.certificates.ca was not read")
	}
	return r.Secrets.UseCA(r.Inputs.OwnCA.CA, r.Inputs.OwnCA.Key, settings)
}
