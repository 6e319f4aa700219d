package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
)

type server struct {
	spool *spool
	peers *peers
}

// Serve is a relay, until ctx ends, or the installer at the other end of in and out leaves or falls silent.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	s := server{spool: &spool{files: map[string]*os.File{}}}
	s.peers = &peers{spool: s.spool}
	routes := http.NewServeMux()
	routes.Handle("POST /listen", handler(func(w http.ResponseWriter, r *http.Request) error { return s.listen(ctx, w, r) }))
	routes.Handle("POST /hold", handler(s.hold))
	routes.Handle("POST /stream", handler(s.stream))
	control := &http.Server{Handler: routes}
	control.Protocols, control.HTTP2 = onlyHTTP2()

	near, far := net.Pipe()
	for _, way := range []func() (int64, error){
		func() (int64, error) { return io.Copy(far, in) },
		func() (int64, error) { return io.Copy(out, far) },
	} {
		go func() {
			defer end()
			_, _ = way() // However it ends, the run is over.
		}()
	}
	only := newHandoff(ctx, near.LocalAddr())
	go only.give(near)
	defer near.Close()
	if err := control.Serve(only); ctx.Err() == nil {
		return err
	}
	return nil
}

// handler answers with a line, or with the status of its error.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, r)
	if err == nil {
		return
	}
	status := http.StatusInternalServerError
	for code, known := range statuses() {
		if errors.Is(err, known) {
			status = code
		}
	}
	http.Error(w, err.Error(), status)
}

func (s server) listen(life context.Context, w http.ResponseWriter, r *http.Request) error {
	var o opening
	if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
		return err
	}
	address, err := s.peers.open(life, o)
	if err == nil {
		_, err = fmt.Fprintln(w, address)
	}
	return err
}

func (s server) hold(w http.ResponseWriter, r *http.Request) error {
	var o Order
	if err := json.Unmarshal([]byte(r.Header.Get(orderHeader)), &o); err != nil {
		return err
	}
	if err := s.spool.unlessStuck(func() error { return s.get(r.Context(), o, r.Body) }); err != nil {
		return err
	}
	_, err := fmt.Fprintln(w, s.spool.path(o.SHA256))
	return err
}

func (s server) get(ctx context.Context, o Order, content io.Reader) error {
	switch {
	case s.spool.path(o.SHA256) != "":
		return nil
	case len(o.KeptAt) > 0:
		return s.spool.find(o)
	case o.From.IsValid():
		return s.peers.pull(ctx, o)
	}
	return s.spool.take(o, content)
}

// stream ends the pipe early on any failure, which a script notices as it would a lost connection.
func (s server) stream(w http.ResponseWriter, r *http.Request) error {
	var pieces []Piece
	if err := json.NewDecoder(r.Body).Decode(&pieces); err != nil {
		return err
	}
	out, in, err := os.Pipe()
	if err != nil {
		return err
	}
	var writing sync.WaitGroup
	defer writing.Wait()
	defer out.Close()
	defer in.Close()
	writing.Go(func() {
		defer in.Close()
		for _, piece := range pieces {
			if s.write(in, piece) != nil {
				return
			}
		}
	})
	fmt.Fprintln(w, pathOf(out))
	_ = http.NewResponseController(w).Flush() // If it fails, the request has ended.
	<-r.Context().Done()
	return nil
}

func (s server) write(w io.Writer, piece Piece) error {
	if piece.SHA256 == "" {
		_, err := w.Write(piece.Text)
		return err
	}
	blob, err := s.spool.open(piece.SHA256)
	if err != nil {
		return err
	}
	defer blob.Close()
	_, err = io.Copy(w, blob)
	return err
}

// handoff is a listener for connections that something else has made.
type handoff struct {
	life    context.Context
	address net.Addr
	conns   chan net.Conn
}

func newHandoff(life context.Context, address net.Addr) handoff {
	return handoff{life, address, make(chan net.Conn)}
}

func (h handoff) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.life.Done():
		conn.Close()
	}
}

func (h handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.life.Done():
		return nil, net.ErrClosed
	}
}

func (h handoff) Addr() net.Addr { return h.address }
func (handoff) Close() error     { return nil }
