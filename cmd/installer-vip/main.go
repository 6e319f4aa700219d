// Command installer-vip is the installer's one program on hosts. On each worker it runs as a static pod, and routes the API's
// virtual IP to the healthy masters; see docs/vip.md. On each master a timer has it renew certificates; see docs/certificates.md.
// A static pod there may hold the floating address; see docs/floating-address.md. For the length of a run, it passes
// programs and images from host to host; see docs/transfers.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/installer/installer/cmd/installer-vip/internal/store"
	"github.com/installer/installer/internal/relay"
	"github.com/installer/installer/internal/vip"
)

const usage = `Usage: installer-vip COMMAND --config FILE

On a worker:
  run      keep the VIP routed to the healthy masters; the rules stay on exit
  sync     program the kernel once from the list on disk
  clear    remove the VIP's IPVS service, nftables table and route
  status   print what the kernel routes, as JSON

On a master:
  due      list the certificates that it is time to renew
  renew    renew those, and note the pods that must restart
  approve  approve members' requests for their own serving certificates
  float    hold the floating address while this master has the claim

On any host, with no --config:
  relay    pass content on to other hosts, as the installer says on standard input
  version  print the version
`

const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := cli(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func cli(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	misuse := func(reason string) int {
		fmt.Fprintf(stderr, "installer-vip: %s\n\n%s", reason, usage)
		return exitUsage
	}
	if len(args) == 0 {
		return misuse("a command is needed")
	}
	command := args[0]
	switch {
	case command == "version":
		fmt.Fprintln(stdout, vip.Version)
		return 0
	case command == "relay":
		_ = os.WriteFile("/proc/self/comm", []byte("installer-relay"), 0) // It is only for those who run ps.
		if err := relay.Serve(ctx, os.Stdin, stdout); err != nil {
			fmt.Fprintln(stderr, "installer-vip:", err)
			return exitFailed
		}
		return 0
	case slices.Contains([]string{"help", "-h", "--help"}, command):
		fmt.Fprint(stdout, usage)
		return 0
	case !slices.Contains([]string{"run", "sync", "clear", "status", "due", "renew", "approve", "float"}, command):
		return misuse(fmt.Sprintf("unknown command %q", command))
	}

	flags := flag.NewFlagSet(command, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	path := flags.String("config", "", "")
	switch err := flags.Parse(args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, usage)
		return 0
	case err != nil:
		return misuse(err.Error())
	case flags.NArg() > 0:
		return misuse(fmt.Sprintf("unexpected argument %q", flags.Arg(0)))
	case *path == "":
		return misuse(command + " needs --config FILE")
	}

	fail := func(code int, err error) int {
		if err == nil {
			return 0
		}
		fmt.Fprintln(stderr, "installer-vip:", err)
		return code
	}
	if slices.Contains([]string{"due", "renew", "approve"}, command) {
		return fail(exitFailed, onMaster(ctx, command, *path, stdout))
	}
	if command == "float" {
		return fail(exitUsage, float(ctx, *path, stderr))
	}
	cfg, err := store.LoadConfig(*path)
	if err != nil {
		return fail(exitUsage, err)
	}
	return fail(exitFailed, execute(ctx, command, cfg, stdout, stderr))
}
