package inputs

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/render"
)

// Access gives this machine's downloads from a server what spec.registry.external has for it. What the run has not loaded is
// read now, and never prompted for. With an error come the parts that could be had.
func (in *Inputs) Access(host string) (access artifacts.Access, failures error) {
	e := render.External(in.File.Spec.Registry, strings.ToLower(host))
	access = artifacts.Access{PlainHTTP: e.PlainHTTP, CA: in.Credentials.CAs[e.Address]}
	var err error
	if e.CA != "" && access.CA == nil {
		if access.CA, err = os.ReadFile(e.CA); err != nil {
			failures = fmt.Errorf("cannot read the CA of registry %s: %w", e.Address, err)
		}
	}
	password, loaded := in.Credentials.Passwords[e.Address]
	if !loaded && e.Username != "" {
		if password, err = e.Password.Reveal(); err != nil {
			return access, errors.Join(failures, fmt.Errorf("cannot read the password for %s: %w", e.Address, err))
		}
	}
	access.Username, access.Password = e.Username, password
	return access, failures
}
