package remote

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sync/errgroup"
)

func TestAWrongPasswordIsSentOnce(t *testing.T) {
	w := newWorld(t)
	s := (&server{}).acceptPassword("012345")
	s.config.KeyboardInteractiveCallback = func(c ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
		answers, err := ask("", "", []string{"密码："}, []bool{false})
		if err != nil {
			return nil, err
		}
		return s.config.PasswordCallback(c, []byte(answers[0]))
	}
	target := w.serve(s).target()
	w.newKey(".ssh/id_ed25519", "")
	w.wantErr(w.host(s).Connect(t.Context()), ErrLogin, "id_ed25519", "no terminal")

	target.Password = secret("12345")
	h := w.dialer(Options{}).Host(target)
	for range 3 {
		w.wantErr(h.Connect(t.Context()), ErrLogin, "the password")
	}
	w.count("passwords", &s.passwords, 1)
	target.Password = secret("012345")
	w.ok(w.dialer(Options{}).Host(target).Connect(t.Context()))
}

func TestAKeyAndThenACodeLogIn(t *testing.T) {
	w := newWorld(t)
	s := &server{}
	s.config.PublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
		return nil, &ssh.PartialSuccessError{Next: ssh.ServerAuthCallbacks{
			KeyboardInteractiveCallback: func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
				if answers, err := ask("", "", []string{"Verification code:"}, []bool{false}); err != nil || answers[0] != "42" {
					return nil, errors.New("wrong")
				}
				return nil, nil
			},
		}}
	}
	target := w.serve(s).target()
	target.Password = secret("not a code")
	w.ok(w.dialer(Options{Prompt: func(string) (string, error) { return "42", nil }}).Host(target).Connect(t.Context()))
}

func TestAnEncryptedKeyIsAskedForOnceAndOnlyIfItWouldWork(t *testing.T) {
	w := newWorld(t)
	w.newKey(".ssh/id_ed25519", "unused")
	w.key = w.newKey(".ssh/id_rsa", "phrase")
	var asked atomic.Int32
	d := w.dialer(Options{Prompt: func(string) (string, error) { asked.Add(1); return "phrase", nil }})
	var all errgroup.Group
	for range 4 {
		h := d.Host(w.serve(&server{}).target())
		all.Go(func() error { return h.Connect(t.Context()) })
	}
	w.ok(all.Wait())
	w.count("prompts", &asked, 1)

	target := w.serve(&server{}).target()
	w.wantErr(w.dialer(Options{}).Host(target).Connect(t.Context()), ErrLogin, "id_rsa is encrypted", "ssh-add")
	target.Passphrase = secret("wrong")
	w.wantErr(w.dialer(Options{}).Host(target).Connect(t.Context()), ErrLogin, "does not unlock")
	target.KeyFile = "~/missing"
	w.wantErr(w.dialer(Options{}).Host(target).Connect(t.Context()), ErrLogin, filepath.Join(w.home, "missing"))
}

func TestTheLastOfManyAgentKeysGetsPastMaxAuthTries(t *testing.T) {
	w := newWorld(t)
	keys := agent.NewKeyring()
	for range 8 {
		_, key, _ := ed25519.GenerateKey(nil)
		w.ok(keys.Add(agent.AddedKey{PrivateKey: key}))
		w.key = must(ssh.NewSignerFromKey(key))
	}
	folder := must(os.MkdirTemp("", "agent")) // a socket's path must be short
	defer os.RemoveAll(folder)
	listener := must(net.Listen("unix", folder+"/s"))
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(keys, conn) }()
		}
	}()
	t.Setenv("SSH_AUTH_SOCK", folder+"/s")
	strict := func() *server { return w.serve(&server{config: ssh.ServerConfig{MaxAuthTries: 3}}) }
	d, second, third := w.dialer(Options{}), strict(), strict()
	w.ok(d.Host(strict().target()).Connect(t.Context()))
	w.ok(d.Host(second.target()).Connect(t.Context()))
	w.count("connections once the key is known", &second.connections, 1)

	w.write(".ssh/config", "IdentitiesOnly yes\n")
	w.wantErr(w.host(third).Connect(t.Context()), ErrLogin)
	w.write(".ssh/config", "IdentitiesOnly yes\nIdentityFile "+w.write("pick.pub", string(ssh.MarshalAuthorizedKey(w.key.PublicKey()))))
	w.ok(w.host(third).Connect(t.Context()))
	w.count("connections with IdentitiesOnly", &third.connections, 2)
}

func certify(ca, key ssh.Signer, kind uint32, principal string) *ssh.Certificate {
	cert := &ssh.Certificate{Key: key.PublicKey(), CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
	return must(cert, cert.SignCert(rand.Reader, ca))
}

func TestCertificatesVouchForUsersAndHosts(t *testing.T) {
	w := newWorld(t)
	ca, hostKey := w.newKey("", ""), w.newKey("", "")
	w.write(".ssh/id_ed25519-cert.pub", string(ssh.MarshalAuthorizedKey(certify(ca, w.key, ssh.UserCert, "root"))))
	w.write(".ssh/known_hosts", "@cert-authority "+knownLine("127.0.0.*", ca.PublicKey()))
	connect := func(principal string) error {
		s := &server{hostKeys: []ssh.Signer{hostKey, must(ssh.NewCertSigner(certify(ca, hostKey, ssh.HostCert, principal), hostKey))}}
		s.config.PublicKeyCallback = (&ssh.CertChecker{IsUserAuthority: func(k ssh.PublicKey) bool { return sameKey(k, ca.PublicKey()) }}).Authenticate
		target := w.serve(s).target()
		target.StrictHostKeys = true
		return w.dialer(Options{}).Host(target).Connect(t.Context())
	}
	w.ok(connect("127.0.0.1"))
	w.wantErr(connect("another"), ErrHostKey, "certificate")
}

func TestHostKeysAreLearntOnceAndThenHeldTo(t *testing.T) {
	w := newWorld(t)
	second := must(ssh.NewSignerFromKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	s := w.serve(&server{hostKeys: []ssh.Signer{w.newKey("", ""), second}})
	name, key, strict := fmt.Sprintf("[127.0.0.1]:%d", s.port), s.hostKeys[0].PublicKey(), s.target()
	strict.StrictHostKeys = true
	connect := func(target Target) error { return w.dialer(Options{}).Host(target).Connect(t.Context()) }
	w.wantErr(connect(strict), ErrHostKey, ssh.FingerprintSHA256(key))

	path := w.write(".ssh/known_hosts", "a damaged line without an end")
	var notices []string
	w.ok(w.dialer(Options{Notice: func(s string) { notices = append(notices, s) }}).Host(s.target()).Connect(t.Context()))
	if got := string(must(os.ReadFile(path))); got != "a damaged line without an end\n"+knownLine(name, key)+"\n" {
		t.Errorf("known_hosts holds %q", got)
	}
	if len(notices) != 1 || !strings.Contains(notices[0], ssh.FingerprintSHA256(key)) {
		t.Errorf("the notices were %q", notices)
	}
	w.ok(connect(strict))

	w.write(".ssh/known_hosts", knownLine(knownhosts.HashHostname(name), second.PublicKey()))
	w.ok(connect(strict))
	old := w.key.PublicKey()
	w.write(".ssh/known_hosts", knownLine(name, old))
	w.wantErr(connect(s.target()), ErrHostKey, ssh.FingerprintSHA256(old), ssh.FingerprintSHA256(key), "ssh-keygen -R '"+name+"'")
	w.write(".ssh/known_hosts", knownLine(name, key)+"\n@revoked "+knownLine("*", key))
	w.wantErr(connect(s.target()), ErrHostKey, "revoked")
}

func TestAChangedKeyIsRefusedHoweverKnownHostsNamesTheHost(t *testing.T) {
	w := newWorld(t)
	s, old := w.serve(&server{}), w.key.PublicKey()
	for config, line := range map[string]string{
		"HostKeyAlias web": knownLine("WEB", old),
		"# any port":       knownLine("[127.0.0.1]:*", old),
		"# a long comment": knownLine(fmt.Sprintf("other,[127.0.0.1]:%d", s.port), old) + " added by ops on a Monday\r\n",
	} {
		w.write(".ssh/config", config)
		w.write(".ssh/known_hosts", "@revoked\n@revoked too short\n"+line)
		w.wantErr(w.host(s).Connect(t.Context()), ErrHostKey, "has changed")
	}
}

func TestHostsShareAChainOfJumpHosts(t *testing.T) {
	w := newWorld(t)
	outer, inner := w.serve(&server{}), w.serve(&server{})
	outer.drop.Store(2)
	w.write(".ssh/config", fmt.Sprintf("Host outer\nPort %d\nHost node\nProxyJump outer,ops@inner:%d\nHost *\nHostName 127.0.0.1\n", outer.port, inner.port))
	d := w.dialer(Options{})
	var all errgroup.Group
	for range 12 {
		h := d.Host(Target{Address: "node", Port: w.serve(&server{}).port})
		all.Go(func() error { return h.Run(t.Context(), sh("true")) })
	}
	w.ok(all.Wait())
	w.count("connections to the outer host, two of them dropped", &outer.connections, 3)
	w.count("connections to the inner host", &inner.connections, 1)
	w.count("forwardings", &inner.forwardings, 12)

	target, closed := inner.target(), w.serve(&server{noForwarding: true}).target()
	target.Bastion = &closed
	w.wantErr(d.Host(target).Connect(t.Context()), ErrUnreachable, "will not forward")
}

func TestAProxyCommandCarriesTheConnection(t *testing.T) {
	needBash(t)
	w := newWorld(t)
	s := w.serve(&server{})
	// The target's own port is closed, so only the command can reach the server.
	told := filepath.Join(w.home, "told")
	w.write(".ssh/config", fmt.Sprintf("ProxyCommand bash -c 'echo %%r %%h %%p >%s; exec 3<>/dev/tcp/127.0.0.1/%d; cat <&3 2>&- & exec cat >&3'\n", told, s.port))
	out, err := w.dialer(Options{}).Host(Target{Address: "127.0.0.1", Port: 1}).Output(t.Context(), sh("echo through"))
	w.ok(err)
	if tokens := string(must(os.ReadFile(told))); string(out) != "through\n" || tokens != "root 127.0.0.1 1\n" {
		t.Errorf("the host said %q, and the ProxyCommand was told %q", out, tokens)
	}
}

func TestAHostThatIsStillBootingIsUnreachableAndCanBeTriedAgain(t *testing.T) {
	w := newWorld(t)
	s := &server{}
	var logins atomic.Int32
	s.config.BannerCallback = func(ssh.ConnMetadata) string {
		if logins.Add(1) == 1 {
			return "System is booting up. Unprivileged users are not permitted to log in yet."
		}
		return ""
	}
	s.config.PublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
		if logins.Load() == 1 {
			return nil, errors.New("not yet")
		}
		return nil, nil
	}
	h := w.host(w.serve(s))
	w.wantErr(h.Connect(t.Context()), ErrUnreachable, "booting")
	w.ok(h.Connect(t.Context()))
}
