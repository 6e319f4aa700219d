//go:build !linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/installer/installer/internal/vip"
)

func execute(_ context.Context, command string, _ vip.Config, _, _ io.Writer) error {
	return fmt.Errorf("%s is Linux only: run it on a worker of the cluster", command)
}

func float(context.Context, string, io.Writer) error {
	return errors.New("float is Linux only: run it on a master of the cluster")
}
