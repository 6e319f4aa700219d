package assets

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/test/internal/mirror"
	"github.com/installer/installer/test/internal/process"
)

const (
	etcdImage        = "registry.k8s.io/etcd:"
	kubernetesModule = "k8s.io/kubernetes"
)

func hostPrograms() []string { return []string{"kubeadm", "kubelet", "kubectl"} }

func imagePrograms() []string {
	return []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"}
}

// Program returns the prepared kubeadm, kubelet or kubectl of a release.
func (c *Cache) Program(name string, v Version) (string, error) {
	if !slices.Contains(hostPrograms(), name) {
		return "", fmt.Errorf("the lab keeps no program %q: choose one of %s", name, strings.Join(hostPrograms(), ", "))
	}
	file := c.shelf("kubernetes-" + v.number()).File(kubernetesRelease(v, name).file)
	if !exists(file) {
		return "", fmt.Errorf("%s %s is not prepared: run lab prepare --kubernetes %[2]s", name, v)
	}
	return file, nil
}

func isEtcd(reference string) bool  { return strings.HasPrefix(reference, etcdImage) }
func notEtcd(reference string) bool { return !isEtcd(reference) }

// kubernetes makes a release's programs, and those of the images that its kubeadm lists which are wanted.
func (c *Cache) kubernetes(ctx context.Context, v Version, wanted func(reference string) bool) error {
	if err := c.shelve(ctx, "kubernetes-"+v.number(), func(shelf mirror.Shelf, _ string) error {
		return c.shelveHostPrograms(ctx, shelf, v)
	}); err != nil {
		return err
	}
	references, err := c.imageList(ctx, v)
	if err != nil {
		return err
	}
	var jobs []func(context.Context) error
	for _, reference := range references {
		if wanted(reference) {
			jobs = append(jobs, func(ctx context.Context) error { return c.kubeadmImage(ctx, v, reference) })
		}
	}
	return together(ctx, jobs)
}

// installersEtcd is the installer's default for this release. kubeadm's own serves earlier installers, and installs by hand.
func installersEtcd(v Version) string {
	switch {
	case v < "v1.34":
		return "3.5.33-0"
	case v < "v1.37":
		return "3.6.14-0"
	}
	return "3.7.3-0"
}

func (c *Cache) shelveHostPrograms(ctx context.Context, shelf mirror.Shelf, v Version) error {
	for _, name := range hostPrograms() {
		r := kubernetesRelease(v, name)
		if official := c.Official(); official != nil {
			if err := official.download(ctx, shelf, r); err != nil {
				return err
			}
			continue
		}
		bin, err := c.kubernetesPrograms(ctx, v)
		if err != nil {
			return err
		}
		if err := r.publish(shelf, bin+"/"+name); err != nil {
			return err
		}
	}
	return nil
}

// imageList asks the release's own kubeadm, because tags move within a minor.
func (c *Cache) imageList(ctx context.Context, v Version) ([]string, error) {
	dir, err := c.ensure(ctx, "images-"+v.number(), func(out, _ string) error {
		kubeadm, err := c.Program("kubeadm", v)
		if err != nil {
			return err
		}
		// A child forked while kubeadm was being written may hold it open for a moment, and then it cannot be run.
		var list string
		if err := process.Await(ctx, busyLimit, func() (err error) {
			list, err = process.Output(process.Command(ctx, kubeadm, "config", "images", "list", "--kubernetes-version", string(v)))
			return err
		}); err != nil {
			return err
		}
		return os.WriteFile(out+"/list", []byte(list), 0o644)
	})
	if err != nil {
		return nil, err
	}
	list, err := os.ReadFile(dir + "/list")
	return strings.Fields(string(list)), err
}

const busyLimit = 5 * time.Second

func (c *Cache) kubeadmImage(ctx context.Context, v Version, reference string) error {
	name, _, _ := strings.Cut(path.Base(reference), ":")
	switch name {
	case "etcd":
		return c.etcd(ctx, reference)
	case "coredns":
		return c.coredns(ctx, reference)
	case "pause":
		return c.pause(ctx, reference)
	}
	return c.shelveImage(ctx, reference, func(b base, scratch string) (blueprint, error) {
		plan := blueprint{trees: []string{b.libc(), scratch + "/tree"}}
		if name == "kube-proxy" {
			plan.trees[0] = b.network()
		}
		bin, err := c.kubernetesPrograms(ctx, v)
		if err != nil {
			return plan, err
		}
		return plan, process.Run(ctx, "install", "-D", "-t", scratch+"/tree/usr/local/bin", bin+"/"+name)
	})
}

// kubernetesPrograms returns a folder with all seven programs: conda-forge's where it has the release, which takes
// seconds, or else compiled, which takes minutes.
func (c *Cache) kubernetesPrograms(ctx context.Context, v Version) (string, error) {
	return c.ensure(ctx, "programs-"+v.number(), func(out, scratch string) error {
		programs := append(hostPrograms(), imagePrograms()...)
		if _, err := exec.LookPath("micromamba"); err == nil && slices.Contains([]Version{"v1.33.4", "v1.34.0", "v1.34.3"}, v) {
			err := fromConda(ctx, v, out, scratch, programs)
			if err == nil || ctx.Err() != nil {
				return err
			}
			fmt.Fprintf(c.Log, "lab: compiling Kubernetes %s instead: %v\n", v, err)
		}
		return c.compileKubernetes(ctx, module{dir: scratch}, v, out, programs)
	})
}

func fromConda(ctx context.Context, v Version, out, scratch string, programs []string) error {
	args := []string{"create", "--yes", "--quiet", "--no-deps", "--prefix", scratch + "/conda", "--channel", "conda-forge"}
	for _, part := range []string{"server", "node", "client"} {
		args = append(args, "kubernetes-"+part+"="+v.number())
	}
	if err := process.Run(ctx, "micromamba", args...); err != nil {
		return err
	}
	return process.Run(ctx, "install", append([]string{"-t", out}, prefixed(scratch+"/conda/bin/", programs...)...)...)
}

var stagingModule = regexp.MustCompile(`(k8s\.io/\S+) => \./staging/`)

func (c *Cache) compileKubernetes(ctx context.Context, m module, v Version, out string, programs []string) error {
	m, _, err := c.kubernetesModule(ctx, m, v)
	if err != nil {
		return err
	}
	m.tags = "selinux,notest,grpcnotrace"
	return m.build(ctx, out+"/", prefixed(kubernetesModule+"/cmd/", programs...)...)
}

// kubernetesModule makes m fit to build a release's programs, and also gives the folder of the release's source.
func (c *Cache) kubernetesModule(ctx context.Context, m module, v Version) (module, string, error) {
	if v >= "v1.38" {
		m.toolchain = "go1.27.3"
	}
	minor := strings.Split(v.number(), ".")[1]
	for _, pkg := range []string{"k8s.io/component-base/version.", "k8s.io/client-go/pkg/version."} {
		m.stamps = append(m.stamps, prefixed(pkg, "gitVersion="+string(v), "gitMajor=1", "gitMinor="+minor, "gitCommit=lab", "gitTreeState=clean")...)
	}
	served, dir, err := servedKubernetes(ctx, m, v)
	if err != nil {
		return m, "", err
	}
	if served != string(v) {
		fmt.Fprintf(c.Log, "lab: the module proxy lacks Kubernetes %s, so its programs are built from %s\n", v, served)
	}
	upstream, err := os.ReadFile(dir + "/go.mod")
	if err != nil {
		return m, "", err
	}
	if err := m.require(kubernetesModule + "@" + served); err != nil {
		return m, "", err
	}
	// Kubernetes finds its staging modules in folders that its module leaves out. Each is published as v0.MINOR.PATCH.
	edit := []string{"mod", "edit"}
	for _, match := range stagingModule.FindAllStringSubmatch(string(upstream), -1) {
		edit = append(edit, fmt.Sprintf("-replace=%s=%[1]s@v0%s", match[1], strings.TrimPrefix(served, "v1")))
	}
	_, err = m.run(ctx, edit...)
	return m, dir, err
}

// servedKubernetes downloads a release or, failing that, its last release candidate, and gives its version and folder.
func servedKubernetes(ctx context.Context, m module, v Version) (version, dir string, err error) {
	dir, refusal := m.download(ctx, kubernetesModule+"@"+string(v))
	if refusal == nil {
		return string(v), dir, nil
	}
	listed, err := m.run(ctx, "list", "-m", "-versions", kubernetesModule)
	if version = lastCandidate(v, strings.Fields(listed)); version == "" {
		return "", "", errors.Join(refusal, err)
	}
	dir, err = m.download(ctx, kubernetesModule+"@"+version)
	return version, dir, err
}

// lastCandidate takes versions in the order of `go list`, oldest first.
func lastCandidate(v Version, versions []string) string {
	for _, version := range slices.Backward(versions) {
		if strings.HasPrefix(version, string(v)+"-rc.") {
			return version
		}
	}
	return ""
}
