package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

// adoption is one run of adopt: the file that was there, if any, and the one that describes the cluster.
type adoption struct {
	*app
	old, text []byte
}

func adoptCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:        "adopt --master ADDRESS",
		SuggestFor: []string{"import", "migrate"},
		Short:      "Take over a running kubeadm cluster, and write its Clusterfile",
		Long: `Read a cluster that kubeadm built, also through sealos or sealer, and find its
hosts. Show what is there and ask. Then write the Clusterfile, take a backup
and put the installer's records on the hosts. Nothing restarts until the next
apply. After any failure, run it again.

If the file of -f exists, it gives the name, logins and mirrors, and is kept as
FILE.before-adopt. --dry-run only reads, and prints the new file.`,
		Example: `  installer adopt --master ops@192.0.2.11 --dry-run
  installer adopt --master 192.0.2.11 -f Clusterfile`,
		Args: arguments(),
	}
	named := command.Flags().String("master", "", "any master's `address`")
	login := loginFlags(command)
	a.outputFlag(command)
	a.dryRunFlag(command)
	command.Flags().BoolVarP(&a.yes, "yes", "y", false, "adopt without asking")
	require(command, "master")
	command.RunE = func(command *cobra.Command, _ []string) error {
		master, err := login.master(*named)
		if err != nil {
			return err
		}
		return (&adoption{app: a}).run(command, master, login)
	}
	return command
}

// base is nil if there is no file yet.
func (d *adoption) base(flags *login) (*clusterfile.Cluster, error) {
	if d.path == "-" {
		return nil, usage("this command writes the Clusterfile, so it cannot read it from standard input")
	}
	if _, err := os.Stat(d.path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var err error
	if d.old, err = d.source(); err != nil {
		return nil, err
	}
	file, err := d.parse(d.old)
	if err != nil {
		return nil, err
	}
	// The port is the master's own, and that of the hosts which the file does not list.
	others := *flags
	others.ssh.Port = 0
	if port := flags.ssh.Port; port != 0 {
		file.Spec.SSH.Port, file.Spec.SSH.DefaultPort = port, false
	}
	return file, others.override(file)
}

func (d *adoption) run(command *cobra.Command, master clusterfile.Host, flags *login) (err error) {
	var o runtime.AdoptOptions
	if o.Base, err = d.base(flags); err != nil {
		return err
	}
	if _, o.Dir, err = d.origin(); err != nil {
		return err
	}
	o.Options = d.options()
	var name string
	o.Described = func(text []byte, file *clusterfile.Cluster) error {
		d.text, name = text, file.Metadata.Name
		d.document.know(file)
		d.view.Pause(func() { d.warn(file.Warnings...) })
		return d.keepLog(file, command.Name())
	}
	// The file is written first, so that whatever the hosts have by then, it describes them.
	o.Approve = func(p *runtime.Plan) error {
		if err := d.confirm(p, "Adopt cluster "+name+", and write "+d.path+"? [y/N] ", isYes); err != nil {
			return err
		}
		return d.write()
	}
	done, err := runtime.Adopt(command.Context(), master, o)
	if d.dryRun && err == nil {
		return d.preview(done)
	}
	return d.report(done, err, fmt.Sprintf("Adopted cluster %s, and wrote %s. Nothing has restarted.\nTo see what is left to do, run: installer apply -f %s --dry-run", name, d.path, typed(d.path)))
}

func (d *adoption) write() error {
	for _, part := range []func() error{d.keepOld, d.closeToOthers, func() error { return clusterfile.WriteFile(d.path, d.text) }} {
		if err := part(); err != nil {
			return exit{exitRefused, err}
		}
	}
	return nil
}

// keepOld replaces no earlier copy, since the user may have edited the file between two runs.
func (d *adoption) keepOld() error {
	if d.old == nil || bytes.Equal(d.old, d.text) {
		return nil
	}
	for kept, n := d.path+".before-adopt", 2; ; kept, n = fmt.Sprint(d.path, ".before-adopt.", n), n+1 {
		switch held, err := os.ReadFile(kept); {
		case errors.Is(err, fs.ErrNotExist):
			return clusterfile.WriteFile(kept, d.old)
		case err != nil || bytes.Equal(held, d.old):
			return err
		}
	}
}

// closeToOthers comes before the file gets passwords from the hosts, since writing it keeps its mode.
func (d *adoption) closeToOthers() error {
	if d.old == nil {
		return nil
	}
	info, err := os.Stat(d.path)
	if err != nil || info.Mode().Perm()&0o077 == 0 {
		return err
	}
	_, hidden, err := d.withoutSecrets()
	if err != nil || !hidden {
		return err
	}
	d.view.Pause(func() { d.warn(d.path + " holds a password, so from now on only its owner can read it") })
	return os.Chmod(d.path, 0o600)
}

// Static pods take secrets from their environment, into which kubeadm also copies a proxy's login.
var (
	loginInURL     = regexp.MustCompile(`(://)[^/\s]*@`)
	secretVariable = regexp.MustCompile(`(?m)(- name: [A-Z0-9_]*(?:SECRET|PASSW|TOKEN|KEY)[A-Z0-9_]*\n +value: )(?:\|(?:\n {8,}.*|\n$)+|.*)`)
)

// withoutSecrets gives the new file as it may be shown, and says whether that lacks anything.
func (d *adoption) withoutSecrets() (text []byte, hidden bool, err error) {
	_, dir, err := d.origin()
	if err != nil {
		return nil, false, err
	}
	if text, _, err = clusterfile.Convert(bytes.NewReader(d.text), "the new file", dir); err != nil {
		return nil, false, err
	}
	text = secretVariable.ReplaceAll(loginInURL.ReplaceAll(text, []byte("${1}xxxxx@")), []byte("${1}xxxxx"))
	return text, !bytes.Equal(text, d.text), nil
}

// preview prints the file without its secrets, and the plan beside it.
func (d *adoption) preview(done *runtime.Result) error {
	text, hidden, err := d.withoutSecrets()
	if err != nil {
		return err
	}
	if d.output != formatJSON {
		d.view.Note(strings.TrimSuffix(planFor(d.stderr, done.Plan), "\n"))
	}
	d.view.Close()
	if hidden {
		d.warn("passwords are left out here; the file that adopt writes has them")
	}
	if d.output == formatJSON {
		return result(d.app, struct {
			*runtime.Result
			Clusterfile string `json:"clusterfile"`
		}{done, string(text)}, func(io.Writer) {})
	}
	_, err = d.stdout.Write(text)
	return err
}
