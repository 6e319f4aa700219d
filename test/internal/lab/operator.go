package lab

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/template"
)

func (l *Lab) createHome(context.Context) error {
	operator, err := l.operatorKey()
	if err != nil {
		return err
	}
	var known strings.Builder
	for _, h := range l.hosts() {
		own, err := l.hostKey(h)
		if err != nil {
			return err
		}
		// One address a line, so that forgetting one leaves the others.
		for _, card := range l.nics(h) {
			for _, address := range card.addresses {
				known.WriteString(address.Addr().String() + " " + own.public())
			}
		}
	}
	clusterfile, err := l.clusterfile()
	if err != nil {
		return err
	}
	kubectl, err := l.Cache.Program("kubectl", l.Kubernetes)
	if err != nil {
		return err
	}
	files := []file{
		{"home/Clusterfile", clusterfile, 0o644},
		{"home/.ssh/id_ed25519", operator.pem, 0o600},
		{"home/.ssh/id_ed25519.pub", operator.public(), 0o644},
		{"home/.ssh/known_hosts", known.String(), 0o600},
		{"bin/kubectl", kubectl, os.ModeSymlink},
	}
	for _, name := range []string{"ssh", "scp", "sftp"} {
		files = append(files, file{"bin/" + name, embedded("ssh.sh"), 0o755})
	}
	return writeFiles(l.path(), files...)
}

func (l Layout) clusterfile() (string, error) {
	values := struct {
		Kubernetes, Files, Registry string
		Masters, Bastions           []netip.Addr
		Nodes                       []string
		HasVMs, NoPolicy            bool
	}{Kubernetes: string(l.Kubernetes), Files: filesAddress, Registry: registryAddress, HasVMs: l.VMs > 0}
	// Containers have the machine's kernel, which may be unable to enforce NetworkPolicy. With no workers, masters take pods.
	// The enforcer is not built for arm64.
	values.NoPolicy = l.Nodes+l.Spares > 0 || l.VMs == 0 || l.hasARM64()
	for _, h := range l.hosts() {
		switch h.kind {
		case master:
			values.Masters = append(values.Masters, h.IP())
		case node, vm:
			values.Nodes = append(values.Nodes, l.entry(h))
		case bastion:
			values.Bastions = append(values.Bastions, h.IP())
		case spare:
		}
	}
	var text strings.Builder
	err := template.Must(template.New("Clusterfile").Parse(embedded("Clusterfile.tmpl"))).Execute(&text, values)
	return text.String(), err
}

// Run replaces this process with a command on the operator's side. It returns only if that fails.
func (l *Lab) Run(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	path := strings.Join([]string{filepath.Dir(self), l.path("bin"), os.Getenv("PATH")}, ":")
	inherited := os.Environ()
	if l.hasARM64() {
		// Its tags have other digests than those that the lasting cache remembers.
		inherited = append(inherited, "LAB_COLD_CACHE=1")
	}
	env := l.operatorEnv(inherited, path)
	if err := os.Chdir(l.Home()); err != nil {
		return err
	}
	if err := os.Setenv("PATH", path); err != nil {
		return err
	}
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return l.hub().within(func() error {
		return fmt.Errorf("cannot run %s: %w", program, syscall.Exec(program, args, env))
	})
}

// operatorEnv drops whatever would lead a program to the real user's files, agent or proxy.
func (s Site) operatorEnv(inherited []string, path string) []string {
	cache := filepath.Join(s.Cache.Dir, "operator")
	if slices.Contains(inherited, "LAB_COLD_CACHE=1") {
		cache = s.Home() + "/.cache"
	}
	dropped := []string{"HOME", "PWD", "PATH", "KUBECONFIG", "SSH_AUTH_SOCK", "HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"}
	env := slices.DeleteFunc(slices.Clone(inherited), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "XDG_") || slices.Contains(dropped, strings.ToUpper(name))
	})
	return append(env, "HOME="+s.Home(), "PWD="+s.Home(), "PATH="+path, "XDG_CACHE_HOME="+cache,
		"KUBECONFIG="+s.Home()+"/.local/state/installer/lab/kubeconfig")
}
