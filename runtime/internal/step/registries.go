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

// SetRegistries writes containerd's files about registries, and on a master those of the local registry.
type SetRegistries struct {
	// From is the master whose files are copied. Without one, they are made from the Clusterfile.
	From plan.Node
	// Paths are containerd's files to write, and Stale the files to remove.
	Paths, Stale []string
	// Serve says that the master's replica gets a new certificate and pod.
	Serve bool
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

func (a SetRegistries) Do(ctx context.Context, t *Target) error {
	gather := a.made
	if a.From.ID != "" {
		gather = a.copied
	}
	// The logins come before hosts.toml, whose sum is what shows that a new password is in place.
	shared, err := gather(ctx, t, slices.Contains(t.Node.Record.Registries, render.RegistryLogins))
	if err != nil {
		return err
	}
	files, args := append([]render.File{t.Records.hostFile(t.Node)}, shared...), labelled("remove", a.Stale)
	if a.Serve {
		replica, stamps, err := a.replica(t)
		if err != nil {
			return err
		}
		if err := t.openFirewall(ctx); err != nil {
			return err
		}
		files, args = append(files, replica...), append(args, stamps...)
	}
	return t.Host.Send(ctx, "registries", files, args...)
}

func (SetRegistries) made(_ context.Context, t *Target, logins bool) (files []render.File, err error) {
	if logins {
		// The registry hashes the password for each request, and every host has it in plain text anyway.
		hash, err := bcrypt.GenerateFromPassword([]byte(t.Logins.Local), bcrypt.MinCost+1)
		if err != nil {
			return nil, err
		}
		files = append(files, render.File{Path: render.RegistryLogins, Mode: 0o600, Data: fmt.Appendf(nil, "%s:%s\n", t.Files.Spec.Registry.Local.Username, hash)})
	}
	return append(files, t.Files.Registry().HostFiles(t.Logins)...), nil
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

func (SetRegistries) replica(t *Target) (files []render.File, stamps []string, err error) {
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
	return append(files, t.Files.Registry().Replica(t.Node.Node, cert).Files...), []string{
		fmt.Sprintf("%s:%d", snapshot.RegistryExpiryStamp, parsed.NotAfter.Unix()),
		snapshot.RegistryStamp + ":" + t.Files.Registry().Replica(t.Node.Node, nil).Sum(),
	}, nil
}
