package main

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

// hostLists are --masters and --nodes, each of which may be repeated.
type hostLists struct{ masters, nodes []string }

func hostFlags(command *cobra.Command) *hostLists {
	l := &hostLists{}
	command.Flags().StringArrayVarP(&l.masters, "masters", "m", nil, "control plane `hosts`: ip, ip:port, name or ipA-ipB, with commas")
	command.Flags().StringArrayVarP(&l.nodes, "nodes", "n", nil, "worker `hosts`, written the same way")
	return l
}

func (l *hostLists) parse() (hosts runtime.Hosts, err error) {
	if hosts.Masters, err = parseHosts("--masters", l.masters...); err == nil {
		hosts.Nodes, err = parseHosts("--nodes", l.nodes...)
	}
	for _, node := range hosts.Nodes {
		if slices.ContainsFunc(hosts.Masters, func(master clusterfile.Host) bool { return master.ID() == node.ID() }) {
			return hosts, usage("%s is in both --masters and --nodes; keep one (masters take pods when there are no workers)", node.ID())
		}
	}
	return hosts, err
}

// parseHosts refuses a flag that was given but is empty, as an unset shell variable leaves it.
func parseHosts(flag string, lists ...string) ([]clusterfile.Host, error) {
	if len(lists) == 0 {
		return nil, nil
	}
	hosts, err := clusterfile.ParseHosts(strings.Join(lists, ","))
	if err != nil {
		return nil, usage("%s: %w", flag, err)
	}
	if len(hosts) == 0 {
		return nil, usage("%s names no host", flag)
	}
	return hosts, nil
}

func parseHost(flag, text string) (clusterfile.Host, error) {
	hosts, err := parseHosts(flag, text)
	if err == nil && len(hosts) > 1 {
		err = usage("%s takes one host", flag)
	}
	if err != nil {
		return clusterfile.Host{}, err
	}
	return hosts[0], nil
}

// login is the SSH flags. A password is only ever named, never given.
type login struct {
	ssh                  clusterfile.SSH
	password, passphrase string
}

func loginFlags(command *cobra.Command) *login {
	l, flags := &login{}, command.Flags()
	flags.StringVarP(&l.ssh.User, "user", "u", "", "SSH user's `name`; any but root means sudo")
	flags.Uint16Var(&l.ssh.Port, "port", 0, "SSH port `number`")
	flags.StringVarP(&l.ssh.KeyFile, "key-file", "i", "", "`file` with the SSH private key")
	flags.StringVar(&l.ssh.Password.Env, "password-env", "", "environment `variable` with the password")
	flags.StringVar(&l.ssh.Password.File, "password-file", "", "`file` with the password")
	flags.BoolVar(&l.ssh.Password.Prompt, "ask-password", false, "ask for the password")
	exclude(command, "password-env", "password-file", "ask-password")
	short := "p"
	if command.Name() == "delete" {
		short = "" // There, sealer's -p is --prune.
	}
	flags.StringVarP(&l.password, "passwd", short, "", "")
	flags.StringVar(&l.passphrase, "pk-passwd", "", "")
	flags.Lookup("passwd").Hidden, flags.Lookup("pk-passwd").Hidden = true, true
	return l
}

func (l *login) hide(command *cobra.Command) {
	for _, name := range []string{"user", "port", "key-file", "password-env", "password-file", "ask-password"} {
		command.Flags().Lookup(name).Hidden = true
	}
}

// settings gives the flags with paths that mean the same from the file's folder.
func (l *login) settings() (ssh clusterfile.SSH, err error) {
	if l.password != "" {
		return ssh, usage("a password on the command line can be seen by other users and stays in the shell's history\n" +
			"  use --ask-password, --password-env NAME or --password-file PATH; the SSH port is --port")
	}
	if l.passphrase != "" {
		return ssh, usage("a passphrase on the command line can be seen by other users and stays in the shell's history\n" +
			"  add the key to the SSH agent, or leave the flag out to be asked")
	}
	ssh = l.ssh
	for _, path := range []*string{&ssh.KeyFile, &ssh.Password.File} {
		if *path != "" && !strings.HasPrefix(*path, "~/") && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return ssh, err
}

// applyTo gives hosts from the command line the flags' settings. A user or port in a host's own address wins.
func (l *login) applyTo(lists ...[]clusterfile.Host) error {
	ssh, err := l.settings()
	for _, hosts := range lists {
		for i, h := range hosts {
			hosts[i].SSH = ssh
			hosts[i].SSH.User, hosts[i].SSH.Port = cmp.Or(h.SSH.User, ssh.User), cmp.Or(h.SSH.Port, ssh.Port)
		}
	}
	return err
}

// master gives the host of --master, with the flags' settings.
func (l *login) master(address string) (clusterfile.Host, error) {
	master, err := parseHost("--master", address)
	hosts := []clusterfile.Host{master}
	if err == nil {
		err = l.applyTo(hosts)
	}
	return hosts[0], err
}

// override logs in to the file's hosts as the flags say, for this run. The port stays, since it tells hosts apart.
func (l *login) override(file *clusterfile.Cluster) error {
	ssh, err := l.settings()
	if ssh.Port != 0 {
		return usage("the file already has each host's port; to tell two hosts apart, write ADDRESS:PORT")
	}
	all := []*clusterfile.SSH{&file.Spec.SSH}
	for _, hosts := range [][]clusterfile.Host{file.Spec.Masters, file.Spec.Nodes} {
		for i := range hosts {
			all = append(all, &hosts[i].SSH)
		}
	}
	for _, s := range all {
		s.User, s.DefaultUser = cmp.Or(ssh.User, s.User), s.DefaultUser && ssh.User == ""
		s.KeyFile, s.Password = cmp.Or(ssh.KeyFile, s.KeyFile), cmp.Or(ssh.Password, s.Password)
	}
	return err
}
