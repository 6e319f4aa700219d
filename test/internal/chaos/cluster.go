package chaos

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/test/internal/process"
)

//go:embed workload.yaml
var workload string

// cluster is one cluster's life on the lab, with its clients.
type cluster struct {
	inspector
	user    user
	shape   Shape
	planted *planted
	history history
	quorum  quorumLog
	// backups are those that succeeded, oldest first.
	backups []backup
}

type backup struct {
	span
	file string
}

// newCluster replaces the lab, and installs a cluster with no faults.
func newCluster(ctx context.Context, u user, shape Shape) (*cluster, error) {
	c := &cluster{
		user: u, shape: shape, quorum: quorumLog{served: map[Host][]time.Time{}},
		planted: &planted{site: u.site, files: map[Host]map[string]string{}, secrets: map[string]string{}},
	}
	tokenSecret := c.planted.newSecret("the clients' token")
	c.inspector = inspector{u.site, "chaos0." + tokenSecret}
	if err := c.up(ctx, shape.Version); err != nil {
		return nil, err
	}
	err := errors.Join(c.write("Clusterfile", shape),
		os.WriteFile(c.home("registry-password"), []byte(c.planted.newSecret("the registry's password")), 0o600))
	for _, h := range allHosts() {
		err = errors.Join(err, c.planted.plantFiles(ctx, h))
	}
	if err != nil {
		return nil, err
	}
	if _, err := c.mustRun(ctx, "apply", ""); err != nil {
		return nil, err
	}
	if err := c.populate(ctx, tokenSecret); err != nil {
		return nil, err
	}
	first, err := c.mustRun(ctx, "backup --out FILE", "first.backup")
	c.backups = []backup{{first.span, "first.backup"}}
	return c, errors.Join(err, c.working(ctx, everyHost))
}

func everyHost(Host) bool { return true }

func (c *cluster) mustRun(ctx context.Context, command, backup string) (outcome, error) {
	o, err := c.user.run(ctx, command, backup)
	if err == nil && o.code != done {
		err = fmt.Errorf("installer %s, with no faults, exits %d:\n%s", command, o.code, process.Tail(o.output))
	}
	return o, err
}

func (c *cluster) populate(ctx context.Context, tokenSecret string) error {
	if err := process.Feed(ctx, strings.Replace(workload, "TOKEN_SECRET", tokenSecret, 1), c.program, "run", "--", "kubectl", "create", "-f", "-"); err != nil {
		return err
	}
	if err := c.plantEdits(ctx); err != nil {
		return err
	}
	api := c.apiServer(c.shape.Masters[0])
	err := settle(ctx, func() error {
		_, err := api.call(ctx, http.MethodPost, secrets, secret("planted", "", c.planted.newSecret("a Secret's value")))
		return err
	})
	for _, name := range append(registers(), "scratch") {
		_, failure := api.call(ctx, http.MethodPost, secrets, secret(name, "", firstValue))
		err = errors.Join(err, failure)
	}
	return err
}

// watch starts the clients and the watch on etcd.
func (c *cluster) watch(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	watchers.Go(func() { runClients(ctx, c.inspector, &c.history) })
	watchers.Go(func() { c.quorum.watch(ctx, c.site) })
	return func() {
		cancel()
		watchers.Wait()
	}
}
