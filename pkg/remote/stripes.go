package remote

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/pkg/sftp"
	"golang.org/x/sync/errgroup"
)

// sshd lets each session have 2 MiB under way, which at 50 ms of delay is 40 MB/s on any line. So a large file is
// written through several sessions of the one connection.
const (
	// stripedFile is large enough to repay the sessions' start.
	stripedFile = 48 << 20
	// spareStripes are shared by all hosts, which bounds memory. Uploads to many hosts fill the line without them.
	spareStripes = 3

	sftpServerScript = `for folder in $1; do [ ! -x "$folder/sftp-server" ] || exec "$folder/sftp-server"; done; exit 1`
)

func newSFTP(p *process) (*sftp.Client, error) {
	return sftp.NewClientPipe(p.stdout, input{p}, sftp.MaxPacket(sftpPacket), sftp.MaxConcurrentRequestsPerFile(sftpInFlight))
}

// writeStriped fills an open file, with the help of whichever further sessions start before the content runs out.
func (h *Host) writeStriped(ctx context.Context, file *sftp.File, content io.Reader) error {
	// A spare that waited longer for a session would get a connection, and so a login, of its own.
	wanted, enough := context.WithTimeout(ctx, starvation/2)
	defer enough()
	source := &packets{content: content}
	var spares errgroup.Group
	// A sudo that is dropped at its prompt counts as a failed login.
	for i := 0; i < spareStripes && !h.sudo.prompted.Load(); i++ {
		select {
		case h.dialer.stripes <- struct{}{}:
			spares.Go(func() error {
				defer h.dialer.stripes.release()
				return h.spareStripe(ctx, wanted, file.Name(), source)
			})
		default:
		}
	}
	err := source.writeTo(file)
	enough()
	return errors.Join(err, spares.Wait())
}

// spareStripe fails only once it has taken packets. Until then, the first session does without it.
func (h *Host) spareStripe(ctx, wanted context.Context, path string, source *packets) error {
	p, err := h.startAsRoot(wanted, []string{"/bin/sh", "-c", sftpServerScript, "stripe", h.dialer.sftpServers}, false)
	if err != nil {
		return nil
	}
	defer p.abandon()
	defer context.AfterFunc(ctx, p.abandon)()
	client, err := newSFTP(p)
	if err != nil {
		return nil
	}
	defer client.Close()
	file, err := client.OpenFile(path, os.O_WRONLY)
	if err != nil {
		return nil
	}
	return errors.Join(source.writeTo(file), file.Close())
}

// packets deals a stream out to whoever asks next. The first failure ends it for all.
type packets struct {
	mu      sync.Mutex
	content io.Reader
	offset  int64
	ended   bool
}

func (p *packets) next(buffer []byte) (packet []byte, offset int64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return nil, 0, nil
	}
	n, err := io.ReadFull(p.content, buffer)
	offset, p.offset, p.ended = p.offset, p.offset+int64(n), err != nil
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return buffer[:n], offset, err
}

func (p *packets) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
}

func (p *packets) writeTo(file io.WriterAt) error {
	var writers errgroup.Group
	for range sftpInFlight {
		writers.Go(func() error {
			defer p.end()
			for buffer := make([]byte, sftpPacket); ; {
				packet, offset, err := p.next(buffer)
				if err != nil || len(packet) == 0 {
					return err
				}
				if _, err := file.WriteAt(packet, offset); err != nil {
					return err
				}
			}
		})
	}
	return writers.Wait()
}
