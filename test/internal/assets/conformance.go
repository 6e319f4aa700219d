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
	s := substitutes{ctx, dir}
	for name, design := range map[string]func(b base, scratch string) (blueprint, error){
		"agnhost:2.56":            s.agnhost,
		"jessie-dnsutils:1.7":     s.agnhost,
		"nautilus:1.7":            s.nautilus,
		"busybox:1.37.0-1":        func(b base, _ string) (blueprint, error) { return b.busyboxImage(), nil },
		"httpd:2.4.38-4":          webServer("/usr/local/apache2/htdocs", "38"),
		"httpd:2.4.39-4":          webServer("/usr/local/apache2/htdocs", "39"),
		"nginx:1.14-4":            webServer("/usr/share/nginx/html", "14"),
		"nginx:1.15-4":            webServer("/usr/share/nginx/html", "15"),
		"nonewprivs:1.3":          s.program("nonewprivs", "/usr/local/bin/nnp", "6755", v1.Config{Cmd: []string{"nnp"}}),
		"sample-apiserver:1.29.2": s.program("sample-apiserver", "/sample-apiserver", "755", v1.Config{Entrypoint: []string{"/sample-apiserver"}}),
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

// substitutes designs images that do for the tests what upstream's do, from the programs in dir.
type substitutes struct {
	ctx context.Context //nolint:containedctx // It lives for one call of Conformance.
	dir string
}

func (s substitutes) agnhost(b base, scratch string) (blueprint, error) {
	tree := scratch + "/tree"
	err := debianPrograms(s.ctx, scratch, tree, "bind9-dnsutils,curl,netcat-openbsd,iproute2,bash",
		"/usr/bin/dig", "/usr/bin/nslookup", "/usr/bin/curl", "/bin/nc.openbsd", "/bin/ip", "/bin/ss", "/bin/bash")
	if err != nil {
		return blueprint{}, err
	}
	plan := blueprint{trees: []string{b.libc(), b.busybox(), tree}, config: v1.Config{Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"}}}
	return plan, errors.Join(os.Link(s.dir+"/agnhost", tree+"/agnhost"), script(s.ctx, "agnhost.sh", tree, s.dir))
}

func (s substitutes) nautilus(b base, scratch string) (blueprint, error) {
	plan, err := s.agnhost(b, scratch)
	plan.trees, plan.config.Cmd = append(plan.trees, s.dir+"/html"), []string{"test-webserver"}
	return plan, err
}

func (s substitutes) program(name, path, mode string, config v1.Config) func(base, string) (blueprint, error) {
	return func(b base, scratch string) (blueprint, error) {
		tree := scratch + "/tree"
		return blueprint{trees: []string{b.libc(), b.busybox(), tree}, config: config}, process.Run(s.ctx, "install", "-D", "-m", mode, s.dir+"/"+name, tree+path)
	}
}

// webServer has busybox serve a folder, which is all that the tests ask of Apache and nginx. The page tells versions apart.
func webServer(folder, version string) func(base, string) (blueprint, error) {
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
