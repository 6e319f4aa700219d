package lab

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/installer/installer/test/internal/mirror"
	"github.com/installer/installer/test/internal/process"
)

// The resolver is a process apart, so that look-ups still fail fast while the mirror is stopped.
const (
	mirrorService = "mirror"
	dnsService    = "dns"

	filesAddress    = gateway + ":8080"
	registryAddress = gateway + ":5000"
)

func (s Site) daemon(service string) process.Daemon { return process.Daemon(s.path(service)) }

func (l *Lab) startService(service string) error {
	self, err := os.Executable()
	if err != nil || l.daemon(service).Running() {
		return err
	}
	return l.hub().within(func() error { return l.daemon(service).Start(self, "serve", service, l.mirror()) })
}

func (l *Lab) startDNS(context.Context) error { return l.startService(dnsService) }

// StartMirror returns when the mirror answers.
func (l *Lab) StartMirror(ctx context.Context) error {
	if err := l.startService(mirrorService); err != nil {
		return err
	}
	err := process.Await(ctx, time.Minute, func() error {
		conn, err := l.dial(ctx, registryAddress) // The second of its two ports to open.
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return fmt.Errorf("the mirror does not answer: %w\n%s", err, l.daemon(mirrorService).Log())
	}
	return nil
}

// StopMirror ends the mirror, and any download in progress with it.
func (s Site) StopMirror(ctx context.Context) error { return s.daemon(mirrorService).Kill(ctx) }

// Serve is the body of a background service. It listens on addresses that exist only inside the lab.
func Serve(service string, shelves mirror.Mirror) error {
	if service == dnsService {
		conn, err := net.ListenPacket("udp", gateway+":53")
		if err != nil {
			return err
		}
		return mirror.DenyNames(conn)
	}
	files, filesErr := net.Listen("tcp", filesAddress)
	registry, registryErr := net.Listen("tcp", registryAddress)
	if err := errors.Join(filesErr, registryErr); err != nil {
		return err
	}
	failed := make(chan error, 2)
	go func() { failed <- http.Serve(files, logged(shelves.Files())) }()
	go func() { failed <- http.Serve(registry, logged(shelves.Registry())) }()
	return <-failed
}

func logged(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		log.Println(r.RemoteAddr, r.Method, r.URL, r.Header.Get("Range"))
		next.ServeHTTP(w, r)
	})
}
