package fleet

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
)

// server is an sshd of the sandbox. Each run gets its own, so that one can be cut off alone.
type server struct {
	config ssh.ServerConfig
	host   clusterfile.Host

	mu    sync.Mutex
	conns []net.Conn
	// offline refuses commands, and drops what is sent to those that run, without closing their input.
	offline bool
}

func (s sandbox) serve() *server {
	_, key, err := ed25519.GenerateKey(nil)
	s.ok(err)
	signer, err := ssh.NewSignerFromKey(key)
	s.ok(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.ok(err)
	file, err := clusterfile.Parse(strings.NewReader(fmt.Sprintf("apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\n"+
		"spec: {kubernetes: v1.37.2, ssh: {password: unused}, masters: ['%s']}\n", listener.Addr())), "Clusterfile", "/")
	s.ok(err)
	sshd := &server{config: ssh.ServerConfig{NoClientAuth: true}, host: file.Spec.Masters[0]}
	sshd.config.AddHostKey(signer)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go sshd.handle(conn)
		}
	}()
	return sshd
}

// newRun gives the sandbox as the one host of a new fleet.
func (s sandbox) newRun() (*Host, *server) {
	sshd := s.serve()
	return New(remote.Options{}).Add("host", sshd.host), sshd
}

func (s *server) setOffline(offline bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offline = offline
}

func (s *server) isOffline() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offline
}

// disconnect closes the input of the commands, and like sshd leaves them running.
func (s *server) disconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
}

func (s *server) handle(conn net.Conn) {
	s.mu.Lock()
	s.conns = append(s.conns, conn)
	s.mu.Unlock()
	_, channels, requests, err := ssh.NewServerConn(conn, &s.config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for request := range channels {
		if s.isOffline() {
			conn.Close()
		} else if request.ChannelType() != "session" {
			_ = request.Reject(ssh.UnknownChannelType, "only sessions")
		} else if channel, requests, err := request.Accept(); err == nil {
			go s.session(channel, requests)
		}
	}
}

func (s *server) session(channel ssh.Channel, requests <-chan *ssh.Request) {
	for r := range requests {
		var command struct{ Line string }
		known := r.Type == "exec" && ssh.Unmarshal(r.Payload, &command) == nil
		_ = r.Reply(known, nil)
		if known {
			go s.run(channel, command.Line)
		}
	}
}

func (s *server) run(channel ssh.Channel, line string) {
	defer channel.Close()
	cmd := exec.Command("/bin/sh", "-c", line)
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return
	}
	go func() {
		defer stdin.Close()
		_, _ = io.Copy(unlessOffline{s, stdin}, channel)
	}()
	_ = cmd.Run() // The exit status tells.
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(cmd.ProcessState.ExitCode())}))
}

type unlessOffline struct {
	*server
	to io.Writer
}

func (u unlessOffline) Write(p []byte) (int, error) {
	if u.isOffline() {
		return len(p), nil
	}
	return u.to.Write(p)
}
