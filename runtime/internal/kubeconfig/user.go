package kubeconfig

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
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// longTTL is the lifetime beyond which a certificate that cannot be revoked deserves a warning.
const longTTL = 30 * 24 * time.Hour

// CheckUser fails for a malformed user, and refuses one whose rights could not be taken away again.
func CheckUser(u pki.Identity) error {
	if u.Lifetime < time.Minute {
		return errors.New("the ttl must be at least 1m")
	}
	for _, name := range append([]string{u.User}, u.Groups...) {
		if name == "" || name != strings.TrimSpace(name) || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return fmt.Errorf("%q cannot name a user or group: it is empty, starts or ends with a space, or has a control character", name)
		}
	}
	reserved := func(name string) bool {
		return strings.HasPrefix(name, snapshot.AdminPrefix) || name == snapshot.AdminGroup || strings.HasPrefix(name, "system:") || strings.HasPrefix(name, "kubeadm:")
	}
	own := []string{"kubernetes-admin", "kubernetes-super-admin", "kube-apiserver", "kube-apiserver-kubelet-client", "installer"}
	var reason refusal.Reason
	switch i := slices.IndexFunc(u.Groups, reserved); {
	case slices.Contains(u.Groups, "system:masters"):
		reason = refusal.Identity.Because("the group system:masters may do everything, whatever RBAC says, and a certificate cannot be revoked")
	case i >= 0:
		reason = refusal.Identity.Because("the group %q is the cluster's own, so its rights cannot be taken away without harm", u.Groups[i])
	case reserved(u.User) || slices.Contains(own, u.User):
		reason = refusal.Identity.Because("the user %q is the cluster's own, so its holder could not be told apart or shut out", u.User)
	default:
		return nil
	}
	return session.Refused(reason.Fix("choose a name of your own and bind a role to it, which you can undo; for full rights, leave out --user"))
}

// ForUser issues a kubeconfig that points where an admin's does, and is stored nowhere.
func ForUser(ctx context.Context, s *session.Session, master *clusterfile.Host, u pki.Identity) ([]byte, error) {
	if err := CheckUser(u); err != nil {
		return nil, err
	}
	if err := s.Reach(ctx, cluster.ListedMasters(s.File)); err != nil {
		return nil, err
	}
	at, err := chooseServer(s, master)
	if err != nil {
		return nil, err
	}
	config, err := s.Observer.Secrets.Kubeconfig(s.Snap.Live.Metadata.Name, at.url, at.name, u)
	if err != nil {
		return nil, err
	}
	// The state folder decides under which name it would be merged.
	if _, err := s.State.Claim(ctx, s.Snap.Record); err != nil {
		s.Warn("cannot note the cluster in the state folder: " + err.Error())
	}
	expiry, err := pki.Expiry(config)
	if err != nil {
		return nil, err
	}
	if expiry.Equal(s.Snap.CAExpiry) {
		s.Warn(fmt.Sprintf("the cluster's CA expires on %s, which cuts the ttl of %s short", expiry.Format(time.DateOnly), clusterfile.Duration(u.Lifetime)))
	}
	if time.Until(expiry) > longTTL {
		s.Warn("a certificate cannot be revoked: until it expires, its holder has whatever is bound to this user or these groups")
	}
	s.Note(fmt.Sprintf("The kubeconfig of %s lasts until %s.", u.User, expiry.Format(time.RFC3339)))
	return config, nil
}
