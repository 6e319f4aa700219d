package remote

import "testing"

func TestALoginThatRunsNoCommandGivesTheHostsWords(t *testing.T) {
	const cloudInit = `echo 'Please login as the user "ubuntu" rather than the user "root".'; echo; `
	for _, c := range []struct {
		user, startUp string
		kind          error
		words         []string
	}{
		{"root", cloudInit + "exit 142", ErrLogin, []string{`as the user "ubuntu"`, "spec.ssh.user"}},
		{"root", cloudInit + "exit 0", ErrLogin, []string{`as the user "ubuntu"`, "spec.ssh.user"}},
		{"admin", cloudInit + "exit 142", ErrLogin, []string{`as the user "ubuntu"`, "spec.ssh.user"}},
		{"root", "echo closed for maintenance >&2; exit 200", ErrLogin, []string{"closed for maintenance"}},
		{"root", "exit 142", ErrLogin, []string{"exit status 142"}},
		{"root", "echo welcome; kill $$", ErrUnreachable, nil},
		{"root", "echo welcome; exit 137", ErrUnreachable, nil},
	} {
		w := newWorld(t)
		target := w.serve(&server{startUp: c.startUp}).target()
		target.User = c.user
		w.wantErr(w.dialer(Options{}).Host(target).Run(t.Context(), sh("true")), c.kind, c.words...)
	}
}
