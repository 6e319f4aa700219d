package steps

import (
	"context"
	"slices"

	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// servingFiles go where kubelet would put a self-signed pair, so its configuration stays kubeadm's own.
func (r *Runner) servingFiles(n plan.Node) ([]render.File, error) {
	cert, key, err := r.Secrets.Serving(n.Name, n.IPs)
	return []render.File{
		{Path: render.ServingKeyPath, Mode: 0o600, Data: key},
		{Path: render.ServingCertPath, Mode: 0o644, Data: cert},
	}, err
}

func (r *Runner) masterCertificates(n plan.Node) ([]render.File, error) {
	wanted, err := r.files.Certificates(n.Node)
	if err != nil {
		return nil, err
	}
	leaves, err := r.Secrets.Master(wanted)
	return slices.DeleteFunc(gateway.Place(leaves), func(f render.File) bool { return n.NoSuperAdmin && f.Path == render.SuperAdminConf }), err
}

func (r *Runner) kubeletCertificates(n plan.Node) ([]render.File, error) {
	cert, key, err := r.Secrets.Client(kubeletIdentity(n, 0))
	if err != nil {
		return nil, err
	}
	serving, err := r.servingFiles(n)
	return append(serving, render.File{Path: render.KubeletCertPath, Mode: 0o600, Data: slices.Concat(cert, key)}), err
}

func (r *Runner) renewHost(ctx context.Context, s plan.Step) (err error) {
	var leaves []render.File
	if s.Node.Master {
		if leaves, err = r.masterCertificates(s.Node); err != nil {
			return err
		}
	}
	kubelet, err := r.kubeletCertificates(s.Node)
	if err != nil {
		return err
	}
	return r.updating(ctx, s, "renew", append(leaves, kubelet...), r.stamps(s.Node, render.CertificatesPart)...)
}
