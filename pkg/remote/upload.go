package remote

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/pkg/sftp"
	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/internal/shell"
)

// File is a file to put on a host.
type File struct {
	// Path is absolute. Missing folders are made, with mode 0755.
	Path string
	// Mode holds the permissions. Zero means 0600.
	Mode fs.FileMode
	// Size is the exact number of bytes that Open yields.
	Size int64
	// SHA256, in hex, is checked on the host if it is set.
	SHA256 string
	// Open is called once, and for one file at a time.
	Open func() (io.ReadCloser, error)
	// OnHost, if set, is a file on the host that has the content, so that nothing is sent.
	OnHost string
	// Progress, if set, is told how many of this file's bytes have gone so far.
	Progress func(sent int64)
}

//go:embed upload.sh
var uploadScript string

const (
	sftpPacket = 32 << 10
	// sftpInFlight packets fill sshd's window of 2 MiB.
	sftpInFlight = 64
	// Small files cost round trips, not bandwidth, so they go side by side.
	smallFile        = 64 << 10
	smallFilesAtOnce = 16
	// batchBytes of quoted arguments leave room for the script within maxLine.
	batchBytes = 48 << 10
)

var sha256Hex = regexp.MustCompile(`^([0-9a-fA-F]{64})?$`)

// Upload puts files on the host, owned by root. Each is written beside its
// target, checked and renamed. Up to a few hundred files share one session, and
// none of those is put in place unless all have arrived.
func (h *Host) Upload(ctx context.Context, files ...File) error {
	for _, f := range files {
		switch {
		case !path.IsAbs(f.Path) || strings.HasSuffix(f.Path, "/"):
			return fmt.Errorf("cannot upload to %q: the path must be absolute and name a file", f.Path)
		case f.Open == nil && f.OnHost == "" || f.Size < 0:
			return fmt.Errorf("cannot upload to %q: the content or its size is missing", f.Path)
		case !sha256Hex.MatchString(f.SHA256):
			return fmt.Errorf("cannot upload to %q: %q is not a SHA-256 in hex", f.Path, f.SHA256)
		}
	}
	for len(files) > 0 {
		b := batch{host: h, id: rand.Text()[:10]}
		for size := 0; len(files) > 0 && size < batchBytes; files = files[1:] {
			size += len(forAnyShell(shell.Quote(quoteAll(b.add(files[0])))))
		}
		if err := h.upload(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

// batch is the files of one session.
type batch struct {
	host  *Host
	id    string
	files []File
	args  []string
}

// part is where file i is written first. The dot hides it from kubelet and systemd.
func (b *batch) part(i int) string {
	folder, _ := path.Split(b.files[i].Path)
	return fmt.Sprintf("%s.installer-%s-%d", folder, b.id, i)
}

func (b *batch) receipt() string { return b.part(0) + "-sent" }

func (b *batch) add(f File) (args []string) {
	b.files = append(b.files, f)
	mode := uint32(f.Mode.Perm())
	if f.Mode == 0 {
		mode = 0o600
	}
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if f.Mode&flag != 0 {
			mode |= bit
		}
	}
	args = []string{b.part(len(b.files) - 1), f.Path, fmt.Sprintf("%o", mode), strconv.FormatInt(f.Size, 10), strings.ToLower(f.SHA256), f.OnHost}
	b.args = append(b.args, args...)
	return args
}

func (h *Host) upload(ctx context.Context, b batch) error {
	args := append([]string{"/bin/sh", "-c", uploadScript, "upload", h.dialer.sftpServers, b.receipt()}, b.args...)
	p, err := h.startAsRoot(ctx, args, false)
	if err != nil {
		return err
	}
	defer p.abandon()
	last, result := &tail{}, make(chan error, 1)
	complained := make(chan struct{})
	go func() {
		defer close(complained)
		_, _ = io.Copy(last, p.stderr)
	}()
	go func() {
		err := b.send(ctx, p)
		_ = p.CloseWrite()
		<-complained
		<-p.ended
		// The host knows best, unless all that it saw was the sender giving up.
		outcome := p.outcome(last)
		_, source := errors.AsType[sourceError](err)
		if outcome != nil && !source && (err == nil || p.code < 0 || !strings.HasSuffix(last.String(), "cut short")) {
			err = outcome
		}
		result <- err
	}()
	select {
	case err = <-result:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("cannot upload: %w", err)
	}
	return nil
}

func (b *batch) send(ctx context.Context, p *process) error {
	way, err := p.stdout.ReadString('\n')
	if err != nil {
		return err
	}
	if way == "sftp\n" {
		return b.sendBySFTP(ctx, p)
	}
	for _, f := range b.files {
		if err := f.feed(ctx, func(r io.Reader) error { _, err := io.Copy(p, r); return err }); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintln(p, path.Base(b.receipt()))
	return err
}

func (b *batch) sendBySFTP(ctx context.Context, p *process) error {
	client, err := newSFTP(p)
	if err != nil {
		return err
	}
	defer client.Close()
	write := func(i int, content io.Reader) error {
		file, err := client.OpenFile(b.part(i), os.O_WRONLY)
		if err == nil {
			if size := b.files[i].Size; size >= stripedFile {
				err = b.host.writeStriped(ctx, file, content)
			} else {
				_, err = file.ReadFromWithConcurrency(content, int(min(sftpInFlight, size/sftpPacket+1)))
			}
			err = errors.Join(err, file.Close())
		}
		if _, refused := errors.AsType[*sftp.StatusError](err); refused { // SFTP has no code for a full disk
			return fmt.Errorf("cannot write %s; see whether its disk is full", b.files[i].Path)
		}
		return err
	}
	var small errgroup.Group
	small.SetLimit(smallFilesAtOnce)
	for i, f := range b.files {
		err = f.feed(ctx, func(r io.Reader) error {
			if f.Size > smallFile {
				return write(i, r)
			}
			content, err := io.ReadAll(r)
			if err == nil {
				small.Go(func() error { return write(i, bytes.NewReader(content)) })
			}
			return err
		})
		if err != nil {
			break
		}
	}
	if err = errors.Join(err, small.Wait()); err != nil {
		return err
	}
	return client.Mkdir(b.receipt())
}

// input is a process's standard input, which closes without ending the session.
type input struct{ *process }

func (i input) Close() error { return i.CloseWrite() }

// sourceError is a fault in a file's content, on the operator's side.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// feed gives the file's content to use, and holds the content to its size.
func (f File) feed(ctx context.Context, use func(io.Reader) error) error {
	if err := ctx.Err(); err != nil || f.OnHost != "" {
		return err
	}
	content, err := f.Open()
	if err != nil {
		return sourceError{fmt.Errorf("%s: %w", f.Path, err)}
	}
	defer content.Close()
	source := &notingReader{Reader: &meter{ctx: ctx, file: f, content: content}}
	if err = use(source); source.err != nil {
		return sourceError{fmt.Errorf("%s: %w", f.Path, source.err)}
	}
	return err
}

type meter struct {
	ctx     context.Context
	file    File
	content io.Reader
	read    int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.content.Read(p)
	m.read += int64(n)
	switch {
	case m.ctx.Err() != nil:
		return 0, m.ctx.Err()
	case m.read > m.file.Size:
		return 0, fmt.Errorf("the content is longer than the %d bytes expected", m.file.Size)
	case m.read < m.file.Size && errors.Is(err, io.EOF):
		return 0, fmt.Errorf("the content ended after %d of %d bytes", m.read, m.file.Size)
	}
	if n > 0 && m.file.Progress != nil {
		m.file.Progress(m.read)
	}
	return n, err
}
