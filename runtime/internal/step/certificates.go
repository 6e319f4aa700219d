package step

import (
	"context"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// RenewCertificates gives a host new certificates and kubeconfigs, and restarts what does not reload them.
type RenewCertificates struct{}

func (RenewCertificates) Kind() plan.Kind {
	return plan.Kind{Name: "renew-certificates", Bounded: true}
}
func (RenewCertificates) Describe(plan.Node) string { return "renew the certificates" }

func (RenewCertificates) Do(ctx context.Context, t *Target) error {
	files, err := t.certificates()
	if err != nil {
		return err
	}
	return t.Host.Send(ctx, "update", files, t.updateArgs("run", slices.Concat(
		[]string{"stamp:" + string(render.CertificatesComponent) + "=changing", "forget-containers", "note-containers", "receive", "use-client"},
		// etcd and the API server reload their certificates. These two hold theirs in kubeconfigs, which they read once.
		labelled("end", []render.Program{render.ControllerManager, render.Scheduler}),
		[]string{"restart-kubelet"},
		t.stamps(render.CertificatesComponent),
	)...)...)
}

// certificates issues all that the host needs.
func (t *Target) certificates() (files []render.File, err error) {
	if t.Node.Master {
		if files, err = t.masterCertificates(); err != nil {
			return nil, err
		}
	}
	kubelet, err := t.kubeletCertificates()
	return append(files, kubelet...), err
}

func (t *Target) masterCertificates() ([]render.File, error) {
	wanted, err := t.Files.Kubeadm().Certificates(t.Node.Node)
	if err != nil {
		return nil, err
	}
	files, err := t.Keys.MasterFiles(wanted)
	return slices.DeleteFunc(files, func(f render.File) bool { return t.Node.NoSuperAdmin && f.Path == render.SuperAdminConf }), err
}

func (t *Target) kubeletCertificates() ([]render.File, error) {
	cert, key, err := t.Keys.Client(kubeletIdentity(t.Node, 0))
	if err != nil {
		return nil, err
	}
	serving, err := t.servingFiles()
	return append(serving, render.File{Path: render.KubeletCertPath, Mode: 0o600, Data: slices.Concat(cert, key)}), err
}

// servingFiles go where kubelet would put a self-signed pair, and where one that rotates starts from.
func (t *Target) servingFiles() ([]render.File, error) {
	cert, key, err := t.Keys.Serving(t.Node.Name, t.Node.IPs)
	return []render.File{
		{Path: render.ServingKeyPath, Mode: 0o600, Data: key},
		{Path: render.ServingCertPath, Mode: 0o644, Data: cert},
	}, err
}

func kubeletIdentity(n plan.Node, lifetime time.Duration) pki.Identity {
	return pki.Identity{User: "system:node:" + n.Name, Groups: []string{"system:nodes"}, Lifetime: lifetime}
}
