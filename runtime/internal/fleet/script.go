package fleet

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/templates"
)

// fenced is the exit code of a script that found the host's lock not to be this run's.
const fenced = 75

var errUnlocked = errors.New("this run no longer holds the host's lock")

// Passing says whether err may be gone on another try: the connection, or the lock with it, was lost.
func Passing(err error) bool {
	return errors.Is(err, remote.ErrUnreachable) || errors.Is(err, errUnlocked)
}

// script gives the command that runs the named script, after the shared functions and the prelude.
func (h *Host) script(prelude, name string, args []string) []string {
	text := templates.Text("scripts/lib.sh") + prelude + strings.Replace(templates.Text("scripts/"+name+".sh"), ". ./lib.sh\n", "", 1)
	return append([]string{"env", "INSTALLER_RUN=" + h.fleet.token, "sh", "-c", text, name}, args...)
}

// Read runs a script that changes nothing, and returns what it prints.
func (h *Host) Read(ctx context.Context, name string, args ...string) ([]byte, error) {
	return h.Output(ctx, remote.Command{Args: h.script("", name, args)})
}

// Stream is Read for a script whose input or output is too large to hold.
func (h *Host) Stream(ctx context.Context, name string, stdin io.Reader, stdout io.Writer, args ...string) error {
	return h.Run(ctx, remote.Command{Args: h.script("", name, args), Stdin: stdin, Stdout: stdout})
}

// Change runs a script that alters the host. It runs only under this run's lock, and never beside another.
func (h *Host) Change(ctx context.Context, name string, stdin io.Reader, args ...string) error {
	return h.ChangeTelling(ctx, name, stdin, nil, args...)
}

// ChangeTelling is Change for a script whose output matters.
func (h *Host) ChangeTelling(ctx context.Context, name string, stdin io.Reader, stdout io.Writer, args ...string) error {
	return h.change(ctx, remote.Command{Args: h.script("begin\n", name, args), Stdin: stdin, Stdout: stdout})
}

// ChangeFrom is Change with a file on the host as the input.
func (h *Host) ChangeFrom(ctx context.Context, name, input string, args ...string) error {
	return h.change(ctx, remote.Command{Args: h.script("begin\nexec <\"$1\"\nshift\n", name, append([]string{input}, args...))})
}

func (h *Host) change(ctx context.Context, script remote.Command) error {
	h.turn.Lock()
	defer h.turn.Unlock()
	err := h.Run(ctx, script)
	if exit := (*remote.ExitError)(nil); errors.As(err, &exit) && exit.Code == fenced {
		return errUnlocked
	}
	return err
}

// Send runs a script that receives files. They travel on its standard input, and are put in place in order.
func (h *Host) Send(ctx context.Context, name string, files []render.File, args ...string) error {
	var archive, sums bytes.Buffer
	w := tar.NewWriter(&archive)
	add := func(name string, f render.File) error {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: int64(f.Mode), Size: int64(len(f.Data))}); err != nil {
			return err
		}
		_, err := w.Write(f.Data)
		return err
	}
	for _, f := range files {
		name := strings.TrimPrefix(f.Path, "/")
		fmt.Fprintf(&sums, "%s  %s\n", checksum.Of(f.Data), name)
		if err := add(name, f); err != nil {
			return err
		}
	}
	if err := errors.Join(add("sums", render.File{Mode: 0o600, Data: sums.Bytes()}), w.Close()); err != nil {
		return err
	}
	return h.Change(ctx, name, &archive, args...)
}

// Fetch reads small files from the host, by path.
func (h *Host) Fetch(ctx context.Context, paths ...string) (map[string][]byte, error) {
	out, err := h.Output(ctx, remote.Command{Args: append([]string{"tar", "-chPf", "-"}, paths...)})
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for r := tar.NewReader(bytes.NewReader(out)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err == nil {
			files[header.Name], err = io.ReadAll(r)
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", strings.Join(paths, ", "), err)
		}
	}
}

// Relocked returns nil if the host answers and this run's scripts may change it.
func (h *Host) Relocked(ctx context.Context) error {
	return h.Run(ctx, remote.Command{Args: []string{"grep", "-qxF", h.fleet.token, "/run/installer/token"}})
}
