package spread

import (
	"context"
	"errors"
	"io"
	"path"

	"github.com/installer/installer/internal/relay"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/content"
	"github.com/installer/installer/runtime/internal/lists"
)

const (
	// smallBlob is the most that goes to each host over SSH, since passing it on would cost more than it saves.
	smallBlob = 64 << 10
	// worthRelaying repays the relay's own program.
	worthRelaying = 8 << 20
	// unpacked is how many times its size a stream may take on a host: the relay's copy, the script's, and that unpacked.
	unpacked = 5
)

func isLarge(b content.Blob) bool { return b.Size > smallBlob }

func sizeOf(blobs []content.Blob) (size int64) {
	for _, b := range blobs {
		size += b.Size
	}
	return size
}

// Upload puts files on a host, as [remote.Host.Upload] does.
func (s *Site) Upload(ctx context.Context, h Host, report Progress, files ...content.File) error {
	direct := lists.Map(files, func(f content.File) remote.File {
		return remote.File{Path: f.Path, Mode: f.Mode, Size: f.Size, SHA256: f.SHA256, Open: f.Open}
	})
	large, folders := []content.Blob(nil), map[string]string{}
	for _, f := range files {
		if isLarge(f.Blob) && folders[f.SHA256] == "" {
			large, folders[f.SHA256] = append(large, f.Blob), path.Dir(f.Path)
		}
	}
	return s.relayOr(ctx, h, large, func(r *runner) error {
		// The relay's copy becomes the file. But all of them lie beside the old files, which SSH replaces batch by batch.
		paths, err := r.gather(ctx, large, func(b content.Blob) spot { return spot{folders[b.SHA256], b.Size} }, report)
		if err != nil {
			return err
		}
		return h.Shell.Upload(ctx, lists.Map(direct, func(f remote.File) remote.File {
			if f.OnHost = paths[f.SHA256]; f.OnHost != "" {
				f.SHA256 = "" // The relay has checked it.
			}
			return f
		})...)
	}, func() error { return h.Shell.Upload(ctx, Metered(direct, report)...) })
}

func largeOf(in content.Input) []content.Blob {
	return lists.Filter(lists.Map(in.Stream, func(p content.Part) content.Blob { return p.Blob }), isLarge)
}

func (r *runner) gatherInput(ctx context.Context, in content.Input, report Progress) error {
	at := spot{in.Folder, unpacked * in.Size()}
	_, err := r.gather(ctx, largeOf(in), func(content.Blob) spot { return at }, report)
	return err
}

// Feed runs a script that changes the host, and that can be run again.
func (s *Site) Feed(ctx context.Context, h Host, report Progress, in content.Input, script string, args ...string) error {
	return s.relayOr(ctx, h, largeOf(in), func(r *runner) error {
		if err := r.gatherInput(ctx, in, report); err != nil {
			return err
		}
		pieces, err := piecesOf(in.Stream)
		if err != nil {
			return ownError{err}
		}
		pipe, done, err := r.client.Stream(r.life, pieces)
		if err != nil {
			return err
		}
		defer done()
		return h.Shell.ChangeFrom(ctx, script, pipe, args...)
	}, func() error {
		stream := in.Open()
		defer stream.Close()
		return h.Shell.Change(ctx, script, content.Meter(stream, in.Size(), report), args...)
	})
}

// Prefetch begins to bring what a later Feed needs to a host that has a relay, so that the link works while the host does.
func (s *Site) Prefetch(h Host, in content.Input) {
	if r := s.relayFor(h, largeOf(in)); r != nil && r.started.Load() {
		s.spawn(func() { _ = r.gatherInput(r.life, in, func(int64, int64) {}) }) // Feed meets the same failure.
	}
}

// relayOr gives the relay one try. Ending it frees the room that may have been lacking, and SSH then gives the error that counts.
func (s *Site) relayOr(ctx context.Context, h Host, large []content.Blob, relayed func(*runner) error, direct func() error) error {
	if r := s.relayFor(h, large); r != nil {
		err := relayed(r)
		if own, isOwn := errors.AsType[ownError](err); isOwn {
			return own.error
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		r.stop(err)
	}
	return direct()
}

// piecesOf reads the small blobs, and leaves the large ones to the relay.
func piecesOf(stream content.Stream) (pieces []relay.Piece, err error) {
	for start, i := 0, 0; i <= len(stream); i++ {
		if i < len(stream) && !isLarge(stream[i].Blob) {
			continue
		}
		between := stream[start:i].Open()
		text, err := io.ReadAll(between)
		between.Close()
		if err != nil {
			return nil, err
		}
		if pieces, start = append(pieces, relay.Piece{Text: text}), i+1; i < len(stream) {
			pieces = append(pieces, relay.Piece{SHA256: stream[i].Blob.SHA256})
		}
	}
	return pieces, nil
}
