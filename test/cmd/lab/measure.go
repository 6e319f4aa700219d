package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/installer/installer/test/internal/assets"
	"github.com/installer/installer/test/internal/delay"
	"github.com/installer/installer/test/internal/lab"
)

func delayCommand(site lab.Site) *cobra.Command {
	return labCommand(site, "delay DURATION|off", "Set the round-trip time between the operator and the hosts", cobra.ExactArgs(1),
		func(ctx context.Context, l *lab.Lab, args []string) error {
			if args[0] == "off" {
				return l.Delay(ctx, 0)
			}
			roundTrip, err := time.ParseDuration(args[0])
			if err != nil || roundTrip < 0 {
				return fmt.Errorf("%q is not a delay: write one like 50ms, or off", args[0])
			}
			return l.Delay(ctx, roundTrip)
		})
}

func rateCommand(site lab.Site) *cobra.Command {
	return labCommand(site, "rate RATE|off", "Limit the operator's link to the hosts, such as to 100mbit", cobra.ExactArgs(1),
		func(ctx context.Context, l *lab.Lab, args []string) error {
			rate, err := delay.ParseRate(args[0])
			if err != nil {
				return err
			}
			return l.Rate(ctx, rate)
		})
}

func delayLineCommand() *cobra.Command {
	return &cobra.Command{
		Use: "delay-line DURATION RATE", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			roundTrip, err := time.ParseDuration(args[0])
			if err != nil {
				return err
			}
			rate, err := delay.ParseRate(args[1])
			if err != nil {
				return err
			}
			return lab.ServeDelay(cmd.Context(), roundTrip, rate)
		},
	}
}

func trafficCommand(site lab.Site) *cobra.Command {
	var operator bool
	cmd := labCommand(site, "traffic", "Print each host's bytes, SSH connections and commands since it booted", cobra.NoArgs,
		func(ctx context.Context, l *lab.Lab, _ []string) error {
			out := json.NewEncoder(os.Stdout)
			if operator {
				total, err := l.OperatorTraffic()
				if err != nil {
					return err
				}
				return out.Encode(total)
			}
			all, err := l.Traffic(ctx)
			if err != nil {
				return err
			}
			for _, t := range all {
				if err := out.Encode(t); err != nil {
					return err
				}
			}
			return nil
		})
	cmd.Flags().BoolVar(&operator, "operator", false, "print only the bytes between the operator and all hosts")
	return cmd
}

func kitCommand(site lab.Site) *cobra.Command {
	cmd := &cobra.Command{Use: "kit", Short: "Print a folder with the mirror's programs and images, to install by hand", Args: cobra.NoArgs}
	chosen := cmd.Flags().String("kubernetes", string(assets.DefaultKubernetes), "the release of Kubernetes")
	plain := cmd.Flags().Bool("uncompressed", false, "decompress archives and layers")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		version, err := assets.ParseVersion(*chosen)
		if err != nil {
			return err
		}
		dir, err := site.Cache.Kit(cmd.Context(), version, *plain)
		if err == nil {
			fmt.Println(dir)
		}
		return err
	}
	return cmd
}
