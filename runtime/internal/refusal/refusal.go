// Package refusal has the reasons for which a run changes nothing.
package refusal

import (
	"errors"
	"fmt"
	"strings"
)

// Check is the kind of a reason. It appears in the findings of "installer check".
type Check string

// The kinds of reason.
const (
	Access   Check = "access"
	Identity Check = "identity"
	Files    Check = "files"
	Settings Check = "settings"
	Inputs   Check = "inputs"
	Version  Check = "version"
	Health   Check = "health"
	Quorum   Check = "quorum"
	EtcdData Check = "etcd-data"
	Keys     Check = "keys"
	Drain    Check = "drain"
	Registry Check = "registry"
	Addons   Check = "addons"
	Restore  Check = "restore"
	Floating Check = "floating-address"
	// NetworkPolicy is no preflight check, and so cannot be ignored.
	NetworkPolicy Check = "network-policy"
)

// Reason is one cause, and what to do about it.
type Reason struct {
	Check Check
	// Host is the label of the host that it is about. It is empty for the cluster as a whole.
	Host    string
	Message string
	// Details are further lines of evidence.
	Details []string
	Remedy  string
}

// Because gives a reason that is about the cluster as a whole.
func (c Check) Because(format string, args ...any) Reason { return c.On("", format, args...) }

// On gives a reason that is about one host.
func (c Check) On(host, format string, args ...any) Reason {
	return Reason{Check: c, Host: host, Message: fmt.Sprintf(format, args...)}
}

// Of gives the reason that err is, or else one of this kind with its text.
func (c Check) Of(err error) Reason {
	if reason, ok := errors.AsType[Reason](err); ok && reason.Error() == err.Error() {
		return reason
	}
	return c.Because("%v", err)
}

// Fix adds a line of remedy.
func (r Reason) Fix(format string, args ...any) Reason {
	if r.Remedy != "" {
		r.Remedy += "\n  "
	}
	r.Remedy += fmt.Sprintf(format, args...)
	return r
}

// Showing adds lines of evidence.
func (r Reason) Showing(details ...string) Reason {
	r.Details = details
	return r
}

// Summary is the host and the cause.
func (r Reason) Summary() string {
	if r.Host == "" {
		return r.Message
	}
	return r.Host + ": " + r.Message
}

func (r Reason) Error() string {
	lines := append([]string{r.Summary()}, r.Details...)
	if r.Remedy != "" {
		lines = append(lines, r.Remedy)
	}
	return strings.Join(lines, "\n  ")
}

// Reasons is a refusal: every reason that was found.
type Reasons []Reason

func (rs Reasons) Error() string {
	lines := make([]string, len(rs))
	for i, reason := range rs {
		lines[i] = reason.Error()
	}
	return strings.Join(lines, "\n")
}
