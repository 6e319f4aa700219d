package remote

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/pkg/sftp"
	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "sftp-server" { // the test binary stands in for it
		server, _ := sftp.NewServer(struct {
			io.Reader
			io.WriteCloser
		}{os.Stdin, os.Stdout})
		_ = server.Serve()
		return
	}
	_ = os.Unsetenv("SSH_AUTH_SOCK")
	goleak.VerifyTestMain(m)
}

// server is an SSH server on loopback that runs commands with /bin/sh, as the test's user.
type server struct {
	config       ssh.ServerConfig
	hostKeys     []ssh.Signer
	maxSessions  int32
	noForwarding bool
	startUp      string // runs before each command, as a start-up file would
	bin          string // first on the PATH
	drop         atomic.Int32
	frozen       atomic.Bool

	port                   uint16
	connections, execs     atomic.Int32
	passwords, forwardings atomic.Int32
	conns                  sync.Map
}

// world is an operator's home folder, with one key that every server accepts.
type world struct {
	*testing.T
	home string
	key  ssh.Signer
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, home: t.TempDir()}
	w.key = w.newKey(".ssh/id_ed25519", "")
	return w
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (w *world) write(name, text string) string {
	path := filepath.Join(w.home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		w.Fatal(err)
	}
	return path
}

func (w *world) newKey(name, passphrase string) ssh.Signer {
	_, key, _ := ed25519.GenerateKey(nil)
	if passphrase != "" {
		w.write(name, string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))))))
	} else if name != "" {
		w.write(name, string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, "")))))
	}
	return must(ssh.NewSignerFromKey(key))
}

func (w *world) dialer(opts Options) *Dialer {
	opts.home = w.home
	d := NewDialer(opts)
	d.config.system = filepath.Join(w.home, "etc")
	w.Cleanup(func() { _ = d.Close() })
	return d
}

func (w *world) host(s *server) *Host { return w.dialer(Options{}).Host(s.target()) }

func (w *world) wantErr(err, kind error, words ...string) {
	w.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		w.Fatalf("got %v, want an error of kind %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			w.Errorf("%q does not mention %q", err, word)
		}
	}
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) count(what string, n *atomic.Int32, want int32) {
	w.Helper()
	if got := n.Load(); got != want {
		w.Errorf("%d %s, want %d", got, what, want)
	}
}

func sh(script string) Command { return Command{Args: []string{"sh", "-c", script}} }

func secret(s string) Secret { return func() (string, error) { return s, nil } }

func (s *server) target() Target { return Target{Address: "127.0.0.1", Port: s.port} }

func (s *server) acceptPassword(want string) *server {
	s.config.PasswordCallback = func(_ ssh.ConnMetadata, got []byte) (*ssh.Permissions, error) {
		s.passwords.Add(1)
		if string(got) != want {
			return nil, errors.New("wrong")
		}
		return nil, nil
	}
	return s
}

func (s *server) cut() {
	s.conns.Range(func(conn, _ any) bool { _ = conn.(net.Conn).Close(); return true })
}

func (w *world) serve(s *server) *server {
	if s.config.PublicKeyCallback == nil {
		want := w.key.PublicKey()
		s.config.PublicKeyCallback = func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !sameKey(key, want) {
				return nil, errors.New("unknown key")
			}
			return nil, nil
		}
	}
	if s.hostKeys == nil {
		s.hostKeys = []ssh.Signer{w.newKey("", "")}
	}
	for _, key := range s.hostKeys {
		s.config.AddHostKey(key)
	}
	listener := must(net.Listen("tcp", fmt.Sprint("127.0.0.1:", s.port)))
	s.port = uint16(listener.Addr().(*net.TCPAddr).Port)
	w.Cleanup(func() { _ = listener.Close(); s.cut() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.connections.Add(1)
			if s.drop.Add(-1) >= 0 {
				_ = conn.Close()
				continue
			}
			s.conns.Store(conn, true)
			go s.handle(freezable{conn, &s.frozen})
		}
	}()
	return s
}

type freezable struct {
	net.Conn
	frozen *atomic.Bool
}

func (f freezable) Write(p []byte) (int, error) {
	if f.frozen.Load() {
		return len(p), nil
	}
	return f.Conn.Write(p)
}

func (s *server) handle(conn net.Conn) {
	_, channels, requests, err := ssh.NewServerConn(conn, &s.config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	var sessions atomic.Int32
	for request := range channels {
		switch {
		case request.ChannelType() == "direct-tcpip" && s.noForwarding:
			_ = request.Reject(ssh.Prohibited, "no forwarding")
		case request.ChannelType() == "direct-tcpip":
			go s.forward(request)
		case request.ChannelType() != "session":
			_ = request.Reject(ssh.UnknownChannelType, "unknown")
		case s.maxSessions > 0 && sessions.Load() >= s.maxSessions:
			_ = request.Reject(ssh.ConnectionFailed, "open failed")
		default:
			sessions.Add(1)
			go s.session(request, func() { sessions.Add(-1) })
		}
	}
}

func (s *server) forward(request ssh.NewChannel) {
	var to struct {
		Host string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	if ssh.Unmarshal(request.ExtraData(), &to) != nil || to.Host != "127.0.0.1" {
		_ = request.Reject(ssh.ConnectionFailed, "only loopback")
		return
	}
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", to.Port))
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	s.forwardings.Add(1)
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() { _, _ = io.Copy(channel, conn); _ = channel.Close() }()
	_, _ = io.Copy(conn, channel)
}

func (s *server) session(request ssh.NewChannel, free func()) {
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	var cmd *exec.Cmd
	for r := range requests {
		var payload struct{ Text string }
		_ = ssh.Unmarshal(r.Payload, &payload)
		switch {
		case r.Type == "signal" && cmd != nil:
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		case r.Type == "exec":
			s.execs.Add(1)
			cmd = exec.Command("/bin/sh", "-c", s.startUp+"\n"+payload.Text)
			cmd.Env = []string{"PATH=" + s.bin + ":/usr/bin:/bin"}
			cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			stdin := must(cmd.StdinPipe())
			_ = r.Reply(cmd.Start() == nil, nil)
			go func() { _, _ = io.Copy(stdin, channel); _ = stdin.Close() }()
			go func() {
				_ = cmd.Wait()
				if code := cmd.ProcessState.ExitCode(); code >= 0 {
					_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(code)}))
				} else {
					_, _ = channel.SendRequest("exit-signal", false, ssh.Marshal(struct{ Name string }{"TERM"}))
				}
				free()
				_ = channel.Close()
			}()
		default:
			_ = r.Reply(false, nil)
		}
	}
}
