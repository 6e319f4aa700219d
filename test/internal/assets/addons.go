package assets

import (
	"context"
	"os"
	"regexp"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/installer/installer/test/internal/process"
)

const (
	busyboxImage = "lab.test/busybox:1"
	flannelImage = "ghcr.io/flannel-io/flannel:v" + flannelVersion
)

func (c *Cache) busybox(ctx context.Context) error {
	return c.shelveImage(ctx, busyboxImage, func(b base, _ string) (blueprint, error) { return b.busyboxImage(), nil })
}

func (b base) busyboxImage() blueprint {
	return blueprint{trees: []string{b.libc(), b.busybox()}, config: v1.Config{Cmd: []string{"sh"}}}
}

func (c *Cache) pause(ctx context.Context, reference string) error {
	return c.shelveImage(ctx, reference, func(_ base, scratch string) (blueprint, error) {
		if err := c.install(ctx, compilerNeeds()); err != nil {
			return blueprint{}, err
		}
		return pauseImage(ctx, "gcc", scratch+"/tree")
	})
}

func pauseImage(ctx context.Context, compiler, tree string) (blueprint, error) {
	if err := os.Mkdir(tree, 0o755); err != nil {
		return blueprint{}, err
	}
	err := process.Feed(ctx, source("pause.c"), compiler, "-static", "-s", "-Os", "-o", tree+"/pause", "-x", "c", "-")
	return blueprint{trees: []string{tree}, config: v1.Config{Entrypoint: []string{"/pause"}, User: "65535:65535"}}, err
}

func (c *Cache) coredns(ctx context.Context, reference string) error {
	return c.shelveImage(ctx, reference, func(b base, _ string) (blueprint, error) {
		tree, err := c.ensure(ctx, "coredns-"+corednsVersion, func(out, scratch string) error {
			return buildCoreDNS(ctx, module{dir: scratch}, out)
		})
		return b.corednsImage(tree), err
	})
}

func (b base) corednsImage(tree string) blueprint {
	// What `setcap cap_net_bind_service=ep` writes. It lets a user other than root listen on port 53.
	const bindLowPorts = "\x01\x00\x00\x02" + "\x00\x04\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	return blueprint{
		trees:   []string{b.libc(), tree},
		config:  v1.Config{Entrypoint: []string{"/coredns"}, User: "65532:65532", WorkingDir: "/"},
		records: map[string]string{"SCHILY.xattr.security.capability": bindLowPorts},
	}
}

func buildCoreDNS(ctx context.Context, m module, tree string) error {
	if err := m.require("github.com/coredns/coredns@v" + corednsVersion); err != nil {
		return err
	}
	if err := os.WriteFile(m.dir+"/main.go", []byte(source("coredns.go.txt")), 0o644); err != nil {
		return err
	}
	return m.build(ctx, tree+"/coredns", ".")
}

func (c *Cache) flannel(ctx context.Context) error {
	return c.shelveImage(ctx, flannelImage, func(b base, scratch string) (blueprint, error) {
		if err := c.install(ctx, compilerNeeds()); err != nil {
			return blueprint{}, err
		}
		return b.flannelImage(scratch + "/tree"), buildFlanneld(ctx, module{dir: scratch, cgo: true}, scratch+"/tree")
	})
}

func (b base) flannelImage(tree string) blueprint {
	return blueprint{trees: []string{b.network(), b.busybox(), tree}, config: v1.Config{Entrypoint: []string{"/opt/bin/flanneld"}}}
}

var tencentLines = regexp.MustCompile(`(?m)^.*(backend/tencentvpc|tencentcloud-sdk-go).*\n`)

// buildFlanneld leaves out the Tencent VPC backend, whose SDK not every module proxy has.
func buildFlanneld(ctx context.Context, m module, tree string) error {
	const path = "github.com/flannel-io/flannel"
	original, err := m.download(ctx, path+"@v"+flannelVersion)
	if err != nil {
		return err
	}
	m.dir, m.tags, m.stamps = m.dir+"/flannel", "netgo,osusergo", []string{path + "/pkg/version.Version=v" + flannelVersion}
	if err := os.CopyFS(m.dir, os.DirFS(original)); err != nil {
		return err
	}
	for _, file := range prefixed(m.dir, "/main.go", "/go.mod") {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := os.WriteFile(file, tencentLines.ReplaceAll(text, nil), 0o644); err != nil {
			return err
		}
	}
	return m.build(ctx, tree+"/opt/bin/flanneld", ".")
}
