// Package templates holds the scripts, units, configs and manifests that the installer puts on hosts.
// Their names and contents are the installer's own affair and change between releases.
package templates

import "embed"

//go:embed scripts host kubeadm manifests
var files embed.FS

// Text returns one embedded file. It panics on a name that is not embedded, which only a bug can cause.
func Text(name string) string {
	data, err := files.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return string(data)
}
