// Command installer-vip routes the API's virtual IP to the healthy masters. It
// runs as a static pod on each worker; see docs/vip.md.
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
	"github.com/installer/installer/internal/vip"
)

const usage = `Usage: installer-vip COMMAND --config FILE

  run      keep the VIP routed to the healthy masters; the rules stay on exit
  sync     program the kernel once from the list on disk
  clear    remove the VIP's IPVS service, nftables table and route
  status   print what the kernel routes, as JSON
  version  print the version; takes no --config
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
	case slices.Contains([]string{"help", "-h", "--help"}, command):
		fmt.Fprint(stdout, usage)
		return 0
	case !slices.Contains([]string{"run", "sync", "clear", "status"}, command):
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

	cfg, err := store.LoadConfig(*path)
	if err != nil {
		fmt.Fprintln(stderr, "installer-vip:", err)
		return exitUsage
	}
	if err := execute(ctx, command, cfg, stdout, stderr); err != nil {
		fmt.Fprintln(stderr, "installer-vip:", err)
		return exitFailed
	}
	return 0
}
