package step

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// SetRegistries writes a host's files about registries, and on a master those of the local registry.
type SetRegistries struct {
	// From is the master whose files are copied. Without one, they are made from the Clusterfile.
	From plan.Node
	// Flat makes them for replicas that know images only without their registry's name.
	Flat bool
	// Paths are the files to copy or make, and Stale those to remove.
	Paths, Stale []string
	// Routes are the further registries whose images the host asks the local one for.
	Routes []string
	// Serve says that the master's replica gets a new certificate and pod, and Await that the step ends only when that answers.
	Serve, Await bool
	// Tag is that of the pod's image.
	Tag string
}

func (SetRegistries) Kind() plan.Kind {
	return plan.Kind{Name: "set-registries", Asked: true, Bounded: true}
}

func (a SetRegistries) Describe(plan.Node) string {
	if a.Serve {
		return "set up registries and the local registry"
	}
	return "set up registries"
}

// Files gives those that are made from the Clusterfile.
func (a SetRegistries) Files(reg render.Registry, logins render.Credentials) []render.File {
	if a.Flat {
		return reg.FlatHostFiles(logins)
	}
	return reg.HostFiles(logins)
}

// Do adds before it removes, so that no pull finds neither the old files nor the new. The stamps come last: a rerun then goes
// back to a replica that has not come up, and not on to the next master's.
func (a SetRegistries) Do(ctx context.Context, t *Target) error {
	files, err := a.forPulls(ctx, t)
	if err != nil {
		return err
	}
	stamps := []string{snapshot.RegistryFilesStamp + ":" + strings.Join(t.Node.Record.Registries, " ")}
	var certificate []byte
	if a.Serve {
		replica, served, err := a.replica(t)
		if err != nil {
			return err
		}
		certificate = replica[slices.IndexFunc(replica, func(f render.File) bool { return f.Path == render.RegistryCert })].Data
		files, stamps = append(files, replica...), append(stamps, served...)
	}
	last := []render.File{t.Records.hostFile(t.Node)}
	if len(a.Stale) == 0 && !a.Await {
		return t.Host.Send(ctx, "registries", append(last, files...), stamps...)
	}
	both := t.Node
	both.Record.Files, both.Record.Registries = slices.Concat(both.Record.Files, a.Stale), slices.Concat(both.Record.Registries, a.Stale)
	if err := t.Host.Send(ctx, "registries", append([]render.File{t.Records.hostFile(both)}, files...)); err != nil {
		return err
	}
	if a.Await {
		presents := func(ctx context.Context) error { return t.Health.RegistryPresents(ctx, t.Node, certificate) }
		if err := t.await(ctx, presents, render.RegistryProgram); err != nil {
			return err
		}
	}
	return t.Host.Send(ctx, "registries", last, append(labelled("remove", a.Stale), stamps...)...)
}

func (a SetRegistries) forPulls(ctx context.Context, t *Target) ([]render.File, error) {
	gather, reg := a.made, t.Files.Registry()
	if a.From.ID != "" {
		gather = a.copied
	}
	// The logins come before hosts.toml, whose sum is what shows that a new password is in place.
	files, err := gather(ctx, t, slices.Contains(t.Node.Record.Registries, render.RegistryLogins))
	if i := slices.IndexFunc(files, func(f render.File) bool { return f.Path == reg.OwnHosts() }); i >= 0 {
		files = append(files, lists.Map(a.Routes, func(name string) render.File { return reg.Route(name, files[i].Data) })...)
	}
	return files, err
}

func (a SetRegistries) made(_ context.Context, t *Target, logins bool) (files []render.File, err error) {
	if logins {
		// The registry hashes the password for each request, and every host has it in plain text anyway.
		hash, err := bcrypt.GenerateFromPassword([]byte(t.Logins.Local), bcrypt.MinCost+1)
		if err != nil {
			return nil, err
		}
		files = append(files, render.File{Path: render.RegistryLogins, Mode: 0o600, Data: fmt.Appendf(nil, "%s:%s\n", t.Files.Spec.Registry.Local.Username, hash)})
	}
	return append(files, a.Files(t.Files.Registry(), t.Logins)...), nil
}

func (a SetRegistries) copied(ctx context.Context, t *Target, logins bool) ([]render.File, error) {
	paths := a.Paths
	if logins {
		paths = append([]string{render.RegistryLogins}, paths...)
	}
	held, err := t.Hosts.Shell(a.From.ID).Fetch(ctx, paths...)
	if err != nil {
		return nil, fmt.Errorf("reading them on %s: %w", a.From.Label(), err)
	}
	return lists.Map(paths, func(path string) render.File {
		file := render.File{Path: path, Mode: 0o600, Data: held[path]}
		if strings.HasSuffix(path, ".crt") {
			file.Mode = 0o644
		}
		return file
	}), nil
}

func (a SetRegistries) replica(t *Target) (files []render.File, stamps []string, err error) {
	cert, key, err := t.Keys.Serving(t.Files.Registry().Name(), nil)
	if err != nil {
		return nil, nil, err
	}
	block, _ := pem.Decode(cert)
	parsed, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, nil, err
	}
	files = []render.File{{Path: render.RegistryKey, Mode: 0o600, Data: key}, {Path: render.RegistryCert, Mode: 0o644, Data: cert}}
	return append(files, t.Files.Registry().Replica(t.Node.Node, a.Tag, cert).Files...), []string{
		fmt.Sprintf("%s:%d", snapshot.RegistryExpiryStamp, parsed.NotAfter.Unix()),
		snapshot.RegistryTagStamp + ":" + a.Tag,
		snapshot.RegistryStamp + ":" + t.Files.Registry().Replica(t.Node.Node, a.Tag, nil).Sum(),
	}, nil
}
