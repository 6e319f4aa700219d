package assets

import (
	"context"
	"os"
	"regexp"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/installer/installer/test/internal/process"
)

const busyboxImage = "lab.test/busybox:1"

func (c *Cache) busybox(ctx context.Context) error {
	return c.shelveImage(ctx, busyboxImage, func(b base, _ string) (blueprint, error) {
		return blueprint{trees: []string{b.libc(), b.busybox()}, config: v1.Config{Cmd: []string{"sh"}}}, nil
	})
}

func (c *Cache) pause(ctx context.Context, reference string) error {
	return c.shelveImage(ctx, reference, func(_ base, scratch string) (blueprint, error) {
		tree := scratch + "/tree"
		if err := c.install(ctx, compilerNeeds()); err != nil {
			return blueprint{}, err
		}
		if err := os.Mkdir(tree, 0o755); err != nil {
			return blueprint{}, err
		}
		err := process.Feed(ctx, source("pause.c"), "gcc", "-static", "-s", "-Os", "-o", tree+"/pause", "-x", "c", "-")
		return blueprint{trees: []string{tree}, config: v1.Config{Entrypoint: []string{"/pause"}, User: "65535:65535"}}, err
	})
}

func (c *Cache) coredns(ctx context.Context, reference string) error {
	// What `setcap cap_net_bind_service=ep` writes. It lets a user other than root listen on port 53.
	const bindLowPorts = "\x01\x00\x00\x02" + "\x00\x04\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	return c.shelveImage(ctx, reference, func(b base, _ string) (blueprint, error) {
		tree, err := c.ensure(ctx, "coredns-"+corednsVersion, func(out, scratch string) error {
			m := module{dir: scratch}
			if err := m.require("github.com/coredns/coredns@v" + corednsVersion); err != nil {
				return err
			}
			if err := os.WriteFile(scratch+"/main.go", []byte(source("coredns.go.txt")), 0o644); err != nil {
				return err
			}
			return m.build(ctx, out+"/coredns", ".")
		})
		return blueprint{
			trees:   []string{b.libc(), tree},
			config:  v1.Config{Entrypoint: []string{"/coredns"}, User: "65532:65532", WorkingDir: "/"},
			records: map[string]string{"SCHILY.xattr.security.capability": bindLowPorts},
		}, err
	})
}

func (c *Cache) flannel(ctx context.Context) error {
	return c.shelveImage(ctx, "ghcr.io/flannel-io/flannel:v"+flannelVersion, func(b base, scratch string) (blueprint, error) {
		tree := scratch + "/tree"
		plan := blueprint{trees: []string{b.network(), b.busybox(), tree}, config: v1.Config{Entrypoint: []string{"/opt/bin/flanneld"}}}
		return plan, c.buildFlanneld(ctx, tree+"/opt/bin/flanneld", scratch)
	})
}

var tencentLines = regexp.MustCompile(`(?m)^.*(backend/tencentvpc|tencentcloud-sdk-go).*\n`)

// buildFlanneld leaves out the Tencent VPC backend, whose SDK not every module proxy has.
func (c *Cache) buildFlanneld(ctx context.Context, out, scratch string) error {
	const path = "github.com/flannel-io/flannel"
	if err := c.install(ctx, compilerNeeds()); err != nil {
		return err
	}
	original, err := module{dir: scratch}.download(ctx, path+"@v"+flannelVersion)
	if err != nil {
		return err
	}
	m := module{dir: scratch + "/flannel", cgo: true, tags: "netgo,osusergo", stamps: []string{path + "/pkg/version.Version=v" + flannelVersion}}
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
	return m.build(ctx, out, ".")
}
