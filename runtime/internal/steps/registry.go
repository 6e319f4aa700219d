package steps

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// hostRecord gives the record as the step leaves it. It goes before the files that it lists.
func (r *Runner) hostRecord(s plan.Step) render.File {
	host := s.Node.Record
	// A reset knows no cluster. Otherwise the plan's copy may be from before the claim.
	if cluster := r.Record().Cluster; cluster.ID != "" {
		host.Cluster = cluster
	}
	return render.File{Path: record.HostPath, Mode: 0o600, Data: record.Encode(host)}
}

func (r *Runner) setRegistries(ctx context.Context, s plan.Step) error {
	shared, err := r.registryFiles(ctx, s)
	if err != nil {
		return err
	}
	files := append([]render.File{r.hostRecord(s)}, shared...)
	var args []string
	for _, path := range s.Stale {
		args = append(args, "remove:"+path)
	}
	if s.Serve {
		cert, key, err := r.Secrets.Serving(r.files.RegistryName(), nil)
		if err != nil {
			return err
		}
		block, _ := pem.Decode(cert)
		parsed, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return err
		}
		files = slices.Concat(files, []render.File{{Path: render.RegistryKey, Mode: 0o600, Data: key}, {Path: render.RegistryCert, Mode: 0o644, Data: cert}},
			r.files.Replica(s.Node.Node, cert).Files)
		args = append(args, fmt.Sprintf("%s:%d", snapshot.RegistryExpiry, parsed.NotAfter.Unix()), snapshot.Registry+":"+r.files.Replica(s.Node.Node, nil).Sum())
		if err := r.openFirewall(ctx, s); err != nil {
			return err
		}
	}
	return r.host(s).Send(ctx, "registries", files, args...)
}

// registryFiles puts the logins before hosts.toml, whose sum is what shows that a new password is in place.
func (r *Runner) registryFiles(ctx context.Context, s plan.Step) (files []render.File, err error) {
	logins := slices.Contains(s.Node.Record.Registries, render.RegistryLogins)
	if s.From.ID == "" {
		if logins {
			// The registry hashes the password for each request, and every host has it in plain text anyway.
			hash, err := bcrypt.GenerateFromPassword([]byte(r.Inputs.Credentials.Local), bcrypt.MinCost+1)
			if err != nil {
				return nil, err
			}
			files = append(files, render.File{Path: render.RegistryLogins, Mode: 0o600, Data: fmt.Appendf(nil, "%s:%s\n", r.files.Spec.Registry.Local.Username, hash)})
		}
		return append(files, r.files.Registries(r.Inputs.Credentials)...), nil
	}
	paths := s.Paths
	if logins {
		paths = append([]string{render.RegistryLogins}, paths...)
	}
	copied, err := r.Fleet.Host(s.From.ID).Fetch(ctx, paths...)
	if err != nil {
		return nil, fmt.Errorf("reading them on %s: %w", s.From.Label(), err)
	}
	for _, path := range paths {
		file := render.File{Path: path, Mode: 0o600, Data: copied[path]}
		if strings.HasSuffix(path, ".crt") {
			file.Mode = 0o644
		}
		files = append(files, file)
	}
	return files, nil
}

// pour streams what write gives into the step's replica. write is told the digests of the blobs that are there.
func (r *Runner) pour(ctx context.Context, s plan.Step, write func(ctx context.Context, w io.Writer, has string) error) error {
	has, err := r.host(s).Read(ctx, "registry-blobs", r.files.RegistryDir())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(write(ctx, out, string(has))) }()
	return r.host(s).Change(ctx, "registry-fill", in, r.files.RegistryDir())
}

type countingWriter struct {
	io.Writer
	done, total int64
	progress    Progress
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.done += int64(n)
	c.progress(c.done, max(c.done, c.total))
	return n, err
}

func (r *Runner) fillRegistry(ctx context.Context, s plan.Step, progress Progress) error {
	var images []bundle.Image
	for _, item := range s.Stock {
		image, err := r.Store.Image(ctx, item.Ref, artifacts.Arch(item.Arch))
		if err != nil {
			return err
		}
		images = append(images, image.Described())
	}
	return r.pour(ctx, s, func(_ context.Context, w io.Writer, has string) error {
		addition, err := registry.Add(s.Held, strings.Fields(has), images)
		if err != nil {
			return err
		}
		return addition.Write(&countingWriter{Writer: w, total: addition.Size(), progress: progress}, r.Store.OpenDescribed)
	})
}

// copyImages goes through this machine, since masters have no login to each other.
func (r *Runner) copyImages(ctx context.Context, s plan.Step) error {
	return r.pour(ctx, s, func(ctx context.Context, w io.Writer, has string) error {
		if err := r.Fleet.Host(s.From.ID).Stream(ctx, "registry-export", strings.NewReader(has), w, r.files.RegistryDir()); err != nil {
			return fmt.Errorf("reading the images on %s: %w", s.From.Label(), err)
		}
		return nil
	})
}
