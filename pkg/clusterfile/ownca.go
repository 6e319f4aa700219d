package clusterfile

import "strings"

// OwnCA names the files of a CA or intermediate. They are needed only to create the cluster.
type OwnCA struct {
	Cert string `json:"cert" required:"true" check:"file" doc:"A PEM file with its certificate, or its chain."`
	Key  string `json:"key" required:"true" check:"file" doc:"A PEM file with its key, not encrypted."`
}

func (d *decoder) checkOwnCA() {
	const at = "spec.certificates.ca"
	ca := d.cluster.Spec.Certificates.CA
	for _, f := range [][2]string{{"cert", ca.Cert}, {"key", ca.Key}} {
		switch path := at + "." + f[0]; {
		case ca != OwnCA{} && d.given(path) == nil:
			d.Fault(d.place(at), "lacks %s; a CA needs both cert and key", f[0])
		// A path is shown and stored, so a key must not pass for one. The second is "-----BEGIN" in base64.
		case strings.Contains(f[1], "-----BEGIN") || strings.Contains(f[1], "LS0tLS1CRUdJT"):
			d.Fault(d.place(path), "must be a file's path, not its content")
		}
	}
}
