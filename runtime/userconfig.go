package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/pki"
)

// longTTL is the lifetime beyond which a certificate that cannot be revoked deserves a warning.
const longTTL = 30 * 24 * time.Hour

// User is whom a limited kubeconfig speaks for, and for how long.
type User struct {
	Name   string
	Groups []string
	TTL    time.Duration
}

// Check fails for a malformed user, and with ErrRefused for one whose rights could not be taken away again.
func (u User) Check() error {
	if u.TTL < time.Minute {
		return errors.New("the ttl must be at least 1m")
	}
	for _, name := range append([]string{u.Name}, u.Groups...) {
		if name == "" || name != strings.TrimSpace(name) || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return fmt.Errorf("%q cannot name a user or group: it is empty, starts or ends with a space, or has a control character", name)
		}
	}
	const remedy = "\n  choose a name of your own and bind a role to it, which you can undo; for full rights, leave out --user"
	reserved := func(name string) bool {
		return strings.HasPrefix(name, "system:") || strings.HasPrefix(name, "kubeadm:")
	}
	own := []string{"kubernetes-admin", "kubernetes-super-admin", "kube-apiserver", "kube-apiserver-kubelet-client", "installer"}
	switch i := slices.IndexFunc(u.Groups, reserved); {
	case slices.Contains(u.Groups, "system:masters"):
		return refused(errors.New("the group system:masters may do everything, whatever RBAC says, and a certificate cannot be revoked" + remedy))
	case i >= 0:
		return refused(fmt.Errorf("the group %q is the cluster's own, so its rights cannot be taken away without harm%s", u.Groups[i], remedy))
	case reserved(u.Name) || slices.Contains(own, u.Name):
		return refused(fmt.Errorf("the user %q is the cluster's own, so its holder could not be told apart or shut out%s", u.Name, remedy))
	}
	return nil
}

// UserKubeconfig issues a kubeconfig with no rights but those that RBAC gives the user. It points where Kubeconfig's
// does, and is stored nowhere.
func UserKubeconfig(ctx context.Context, file *clusterfile.Cluster, master *clusterfile.Host, user User, o Options) ([]byte, error) {
	if err := user.Check(); err != nil {
		return nil, err
	}
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.reach(ctx, s.listedMasters()); err != nil {
		return nil, err
	}
	at, err := s.chooseServer(master)
	if err != nil {
		return nil, err
	}
	config, err := s.observer.Secrets.Kubeconfig(s.snap.Live.Metadata.Name, at.url, at.name, pki.Identity{User: user.Name, Groups: user.Groups, Lifetime: user.TTL})
	if err != nil {
		return nil, err
	}
	// The state folder decides under which name it would be merged.
	if _, err := s.claimState(ctx, s.snap.Record); err != nil {
		s.warn("cannot note the cluster in the state folder: " + err.Error())
	}
	end, err := pki.Expiry(config)
	if err != nil {
		return nil, err
	}
	if end.Equal(s.snap.CAExpiry) {
		s.warn(fmt.Sprintf("the cluster's CA ends on %s, which cuts the ttl of %s short", end.Format(time.DateOnly), clusterfile.Duration(user.TTL)))
	}
	if time.Until(end) > longTTL {
		s.warn("a certificate cannot be revoked: until it ends, its holder has whatever is bound to this user or these groups")
	}
	s.note(fmt.Sprintf("The kubeconfig of %s lasts until %s.", user.Name, end.Format(time.RFC3339)))
	return config, nil
}
