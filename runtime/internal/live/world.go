// Package live is the real world of package step: hosts over SSH, and etcd and the API through the masters.
package live

import (
	"context"
	"errors"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/health"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/spread"
	"github.com/installer/installer/runtime/internal/step"
)

// Connections are what a run has opened by the time that its plan is approved.
type Connections struct {
	Fleet  *fleet.Fleet
	Inputs *inputs.Inputs
	Site   *spread.Site
	// Secrets and Gateway are nil for a new cluster until its keys are made.
	Secrets *gateway.Secrets
	Gateway *gateway.Gateway
	// EtcdClient and its files are nil unless etcd is external.
	EtcdClient      *etcd.Credentials
	EtcdClientFiles []render.File
	// RenewKubeconfig stores the operator's, with the Secrets and the Gateway as they then are.
	RenewKubeconfig func(context.Context, record.Cluster) error
	Drain           kube.DrainOptions
	// Concurrency bounds the hosts that one step asks at once.
	Concurrency int
}

// World readies the connections for a plan.
func (c *Connections) World(p *plan.Plan, backups *step.Backups, note func(string)) (w *step.World, err error) {
	machines := hosts{c.Fleet}
	w = &step.World{
		Name: c.Inputs.File.Metadata.Name, Records: step.NewRecords(p), Hosts: machines, Logs: machines,
		Site: site{c.Site, c.Fleet}, Imports: step.Imports(p),
		External: externalEtcd{c.EtcdClient}, EtcdClient: c.EtcdClientFiles, Logins: c.Inputs.Credentials, Backups: backups, Note: note,
	}
	if p.Settings != nil {
		if w.Files, err = render.New(p.Settings); err != nil {
			return nil, err
		}
		w.Files.Release = p.Release
		w.Artifacts = store{c.Inputs.Store, w.Files.Release}
		w.NewAccess = func() (step.Access, error) { return c.create(w.Files) }
	}
	if p.Settings != nil && c.Secrets != nil {
		if c.Secrets, err = c.Secrets.Under(p.Settings.Spec.Certificates); err != nil {
			return nil, err
		}
		w.Keyring = keyring{c, p, w.Files}
	}
	if c.Gateway != nil {
		c.lead(p)
		w.Access = c.access(w.Files)
	}
	return w, nil
}

// lead tells the gateway of the plan's masters.
func (c *Connections) lead(p *plan.Plan) {
	via := masters{c.Gateway, c.Fleet}
	c.Gateway.Use(lists.Map(p.Via, via.of)...)
	for _, n := range p.Keepers {
		c.Gateway.Know(via.of(n))
	}
}

// create makes a new cluster's keys, under the file's own CA if it names one.
func (c *Connections) create(files *render.Cluster) (none step.Access, err error) {
	settings := files.Spec.Certificates
	secrets, err := gateway.NewSecrets(settings)
	if own := c.Inputs.OwnCA; err == nil && own != nil {
		err = secrets.UseCA(own.CA, own.Key, settings)
	} else if err == nil && settings.CA != (clusterfile.OwnCA{}) {
		err = errors.New("spec.certificates.ca was not read")
	}
	if err != nil {
		return none, err
	}
	if c.Gateway, err = gateway.New(secrets.Authority); err != nil {
		return none, err
	}
	c.Secrets = secrets
	return c.access(files), nil
}

func (c *Connections) access(files *render.Cluster) step.Access {
	g := c.Gateway
	return step.Access{
		Keys: keys{c.Secrets}, Masters: masters{g, c.Fleet}, Etcd: members{g.Etcd},
		Nodes: nodes{g.API.Nodes(), c.Drain}, System: system{g.API}, Addons: addons{g.API, c.Inputs.Addons},
		Trust: trust{kube.Trust{Client: g.API}}, Admins: kube.Admins{Client: g.API}, Floating: kube.Floating{Client: g.API},
		Health: &health.Cluster{Fleet: c.Fleet, Gateway: g, Files: files, CA: c.Secrets.CACert(), Concurrency: c.Concurrency},
	}
}

type keys struct{ *gateway.Secrets }

func (k keys) MasterFiles(wanted pki.Master) ([]render.File, error) {
	files, err := k.Master(wanted)
	return gateway.Place(files), err
}
