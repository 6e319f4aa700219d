package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/installer/installer/test/internal/lab"
)

// labCommand makes a command that needs a lab to be up.
func labCommand(site lab.Site, use, short string, args cobra.PositionalArgs, act func(context.Context, *lab.Lab, []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, given []string) error {
			if args(cmd, given) != nil {
				return fmt.Errorf("usage: lab %s", use)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, given []string) error {
			l, err := site.Open()
			if err != nil {
				return err
			}
			return act(cmd.Context(), l, given)
		},
	}
}

func operatorCommands(site lab.Site) []*cobra.Command {
	dir := labCommand(site, "dir", "Print the operator's folder", cobra.NoArgs, func(_ context.Context, l *lab.Lab, _ []string) error {
		fmt.Println(l.Home())
		return nil
	})
	run := labCommand(site, "run -- CMD", "Run a command in the operator's folder, inside the lab's network", cobra.MinimumNArgs(1),
		func(_ context.Context, l *lab.Lab, args []string) error { return l.Run(args) })
	run.Flags().SetInterspersed(false)
	mirror := labCommand(site, "mirror stop|start", "Take the mirror away, or bring it back", cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		func(ctx context.Context, l *lab.Lab, args []string) error {
			if args[0] == "stop" {
				return l.StopMirror(ctx)
			}
			return l.StartMirror(ctx)
		})
	mirror.ValidArgs = []string{"stop", "start"}
	return []*cobra.Command{dir, run, mirror}
}

func hostCommands(site lab.Site) []*cobra.Command {
	command := func(name, short string, act func(*lab.Lab, context.Context, lab.Host) error) *cobra.Command {
		return labCommand(site, name+" HOST", short, cobra.ExactArgs(1), func(ctx context.Context, l *lab.Lab, args []string) error {
			h, err := l.Host(args[0])
			if err != nil {
				return err
			}
			return act(l, ctx, h)
		})
	}
	between := func(name, short string, act func(*lab.Lab, context.Context, string, string) error) *cobra.Command {
		return labCommand(site, name+" FROM TO", short, cobra.ExactArgs(2), func(ctx context.Context, l *lab.Lab, args []string) error {
			return act(l, ctx, args[0], args[1])
		})
	}
	var newKey, v6, second bool
	wipe := command("wipe", "Boot a host from a fresh disk", func(l *lab.Lab, ctx context.Context, h lab.Host) error {
		return l.Wipe(ctx, h, newKey)
	})
	wipe.Flags().BoolVar(&newKey, "new-key", false, "give it a new SSH host key")
	ip := command("ip", "Print a host's address", func(l *lab.Lab, _ context.Context, h lab.Host) error {
		return printAddress(l, h, v6, second)
	})
	ip.Flags().BoolVar(&v6, "v6", false, "its IPv6 address")
	ip.Flags().BoolVar(&second, "second", false, "its address on the second network")
	ip.MarkFlagsMutuallyExclusive("v6", "second")
	return []*cobra.Command{
		wipe, ip,
		command("stop", "Cut a host's power", (*lab.Lab).Stop),
		command("start", "Boot a host again", (*lab.Lab).Start),
		command("cut", "Silently drop a host's packets", (*lab.Lab).Cut),
		command("heal", "Stop dropping a host's packets", (*lab.Lab).Heal),
		command("fill", "Leave no room on a host's disk", (*lab.Lab).Fill),
		command("free", "Give a host's disk its room back", (*lab.Lab).Free),
		between("block", "Silently drop the calls from one host, or the operator, to another", (*lab.Lab).Block),
		between("unblock", "Let those calls pass again", (*lab.Lab).Unblock),
		labCommand(site, "exec HOST -- CMD", "Run a command as root on a host", cobra.MinimumNArgs(2), execute),
	}
}

func execute(ctx context.Context, l *lab.Lab, args []string) error {
	h, err := l.Host(args[0])
	if err != nil {
		return err
	}
	code, err := l.Exec(ctx, h, args[1:])
	if code != 0 {
		return exitCode(code)
	}
	return err
}

func printAddress(l *lab.Lab, h lab.Host, v6, second bool) error {
	switch {
	case v6 && !l.IPv6:
		return errors.New("this lab has no IPv6: use lab up --ipv6")
	case second && !l.SecondNIC:
		return errors.New("this lab has no second network: use lab up --second-nic")
	case v6:
		fmt.Println(h.IPv6())
	case second:
		fmt.Println(h.SecondIP())
	default:
		fmt.Println(h.IP())
	}
	return nil
}
