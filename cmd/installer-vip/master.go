package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/installer/installer/cmd/installer-vip/internal/renew"
)

// onMaster runs one of the commands of a master's timer.
func onMaster(ctx context.Context, command, config string, stdout io.Writer) error {
	master, err := renew.Load(config)
	if err != nil {
		return err
	}
	if command == "approve" {
		return master.Approve(ctx, stdout)
	}
	due, err := master.Due()
	if command == "renew" {
		return errors.Join(err, due.Renew(stdout))
	}
	for _, path := range due.Paths() {
		fmt.Fprintln(stdout, path)
	}
	return err
}
