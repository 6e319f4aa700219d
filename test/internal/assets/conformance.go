package assets

import (
	"context"
	"errors"
	"fmt"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/installer/installer/test/internal/process"
)

// ConformanceKubernetes is the release whose tests name the images below.
const ConformanceKubernetes Version = "v1.34.3"

const testImages = "registry.k8s.io/e2e-test-images/"

// Conformance adds the images of Kubernetes' own tests to the mirror. It returns a folder with e2e.test, ginkgo, and
// conformance.yaml, which lists the conformance tests.
func (c *Cache) Conformance(ctx context.Context) (string, error) {
	dir, err := c.ensure(ctx, "conformance-"+ConformanceKubernetes.number(), func(out, scratch string) error {
		return c.buildConformance(ctx, module{dir: scratch}, out)
	})
	if err != nil {
		return "", err
	}
	for name, design := range map[string]designer{
		"agnhost:2.56":            c.agnhost(ctx, dir, "pause"),
		"jessie-dnsutils:1.7":     c.agnhost(ctx, dir, "pause"),
		"nautilus:1.7":            c.agnhost(ctx, dir, "test-webserver", dir+"/html"),
		"busybox:1.37.0-1":        busyboxWithBash(ctx),
		"httpd:2.4.38-4":          webServer("/usr/local/apache2/htdocs", "38"),
		"httpd:2.4.39-4":          webServer("/usr/local/apache2/htdocs", "39"),
		"nginx:1.14-4":            webServer("/usr/share/nginx/html", "14"),
		"nginx:1.15-4":            webServer("/usr/share/nginx/html", "15"),
		"nonewprivs:1.3":          besideBusybox(ctx, dir+"/nonewprivs", "/usr/local/bin/nnp", "6755", v1.Config{Cmd: []string{"nnp"}}),
		"sample-apiserver:1.29.2": besideBusybox(ctx, dir+"/sample-apiserver", "/sample-apiserver", "755", v1.Config{Entrypoint: []string{"/sample-apiserver"}}),
	} {
		if err := c.shelveImage(ctx, testImages+name, design); err != nil {
			return "", err
		}
	}
	return dir, c.etcd(ctx, etcdImage+"3.6.4-0")
}

// buildConformance builds all programs in one module, so that they share what is compiled.
func (c *Cache) buildConformance(ctx context.Context, m module, out string) error {
	m, upstream, err := c.kubernetesModule(ctx, m, ConformanceKubernetes)
	if err != nil {
		return err
	}
	m.tags = "selinux,grpcnotrace"
	m.stamps = append(m.stamps, "main.Version=2.56")
	const images = kubernetesModule + "/test/images/"
	if err := m.build(ctx, out+"/", images+"agnhost", images+"nonewprivs", "k8s.io/sample-apiserver", "github.com/onsi/ginkgo/v2/ginkgo"); err != nil {
		return err
	}
	if err := m.buildTest(ctx, out+"/e2e.test", kubernetesModule+"/test/e2e"); err != nil {
		return err
	}
	kept := prefixed(upstream+"/test/", "conformance/testdata/conformance.yaml", "images/agnhost/porter", "images/nautilus/html")
	return process.Run(ctx, "cp", append([]string{"-R", "--no-preserve=mode", "-t", out}, kept...)...)
}

// agnhost takes the program from dir, and has further layers on top.
func (c *Cache) agnhost(ctx context.Context, dir, command string, layers ...string) designer {
	return func(b base, _ string) (blueprint, error) {
		tree, err := c.ensure(ctx, "agnhost-"+ConformanceKubernetes.number(), func(out, scratch string) error {
			err := debianPrograms(ctx, scratch, out, "bind9-dnsutils,curl,netcat-openbsd,iproute2,bash,libc-bin",
				"/usr/bin/dig", "/usr/bin/getent", "/usr/bin/nslookup", "/usr/bin/curl", "/bin/nc.openbsd", "/bin/ip", "/bin/ss", "/bin/bash")
			if err != nil {
				return err
			}
			return errors.Join(os.Link(dir+"/agnhost", out+"/agnhost"), script(ctx, "agnhost.sh", out, dir))
		})
		config := v1.Config{Entrypoint: []string{"/agnhost"}, Cmd: []string{command}}
		return blueprint{trees: append([]string{b.libc(), b.busybox(), tree}, layers...), config: config}, err
	}
}

func busyboxWithBash(ctx context.Context) designer {
	return func(b base, scratch string) (blueprint, error) {
		plan, tree := b.busyboxImage(), scratch+"/tree"
		plan.trees = append(plan.trees, tree)
		if err := debianPrograms(ctx, scratch, tree, "bash", "/bin/bash"); err != nil {
			return plan, err
		}
		return plan, errors.Join(os.Mkdir(tree+"/bin", 0o755), os.WriteFile(tree+"/bin/sh", []byte(source("busybox-sh.sh")), 0o755))
	}
}

func besideBusybox(ctx context.Context, program, path, mode string, config v1.Config) designer {
	return func(b base, scratch string) (blueprint, error) {
		tree := scratch + "/tree"
		return blueprint{trees: []string{b.libc(), b.busybox(), tree}, config: config}, process.Run(ctx, "install", "-D", "-m", mode, program, tree+path)
	}
}

// webServer has busybox serve a folder, which is all that the tests ask of Apache and nginx. The page tells versions apart.
func webServer(folder, version string) designer {
	return func(b base, scratch string) (blueprint, error) {
		tree := scratch + "/tree"
		serve := fmt.Sprintf("trap exit TERM; httpd -f -h %s & wait", folder)
		plan := blueprint{trees: []string{b.libc(), b.busybox(), tree}, config: v1.Config{Cmd: []string{"sh", "-c", serve}}}
		if err := os.MkdirAll(tree+folder, 0o755); err != nil {
			return plan, err
		}
		return plan, os.WriteFile(tree+folder+"/index.html", []byte("<html><body><h1>It works!</h1>"+version+"</body></html>\n"), 0o644)
	}
}

// debianPrograms puts programs of Debian's packages into tree's /usr/bin, with their libraries.
func debianPrograms(ctx context.Context, scratch, tree, packages string, paths ...string) error {
	if err := bootstrap(ctx, scratch+"/debian", "extract", packages); err != nil {
		return err
	}
	return script(ctx, "programs.sh", append([]string{scratch + "/debian", tree}, paths...)...)
}
