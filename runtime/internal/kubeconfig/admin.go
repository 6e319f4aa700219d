// Package kubeconfig issues kubeconfigs, and keeps the admin's in the state folder.
package kubeconfig

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/user"
	"regexp"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	// grantLimit covers an election.
	grantLimit = 20 * time.Second
	// holderLimit keeps the user's whole name within the 64 characters that a certificate may have for it.
	holderLimit = 40
)

// ErrNoRights says that the API has not taken an admin kubeconfig's binding.
var ErrNoRights = errors.New("cannot give the admin kubeconfig its rights")

// Holder is who an admin kubeconfig is for. Its zero value is this machine's user, for the lifetime of the cluster's certificates.
type Holder struct {
	Name string
	TTL  time.Duration
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9._@-]+`)

// Check fails for a name that a binding could not have, and for a lifetime that is too short to be of use.
func (h Holder) Check() error {
	if len(h.Name) > holderLimit || notInName.MatchString(h.Name) || strings.HasPrefix(h.Name, "-") {
		return fmt.Errorf("%q cannot name an admin: use up to %d letters, digits, dots, dashes, _ and @, with no dash in front", h.Name, holderLimit)
	}
	if h.TTL != 0 && h.TTL < time.Minute {
		return errors.New("the ttl must be at least 1m")
	}
	return nil
}

// newName tells apart the kubeconfigs of one holder.
func (h Holder) newName() string {
	login := os.Getenv("SUDO_USER")
	if current, err := user.Current(); err == nil && login == "" {
		login = current.Username
	}
	machine, _ := os.Hostname() // The name is only for people.
	machine, _, _ = strings.Cut(machine, ".")
	local := strings.TrimLeft(notInName.ReplaceAllString(cmp.Or(login, "someone")+"@"+machine, "_"), "-")
	return fmt.Sprintf("%.*s-%s", holderLimit, cmp.Or(h.Name, local), strings.ToLower(rand.Text()[:6]))
}

// Admin issues a new admin kubeconfig that points at the named master, or else where the stored one does. It refreshes that one too.
// A dry run gives none.
func Admin(ctx context.Context, s *session.Session, master *clusterfile.Host, holder Holder) ([]byte, error) {
	if err := holder.Check(); err != nil {
		return nil, err
	}
	if err := reachAPI(ctx, s); err != nil && master == nil && holder == (Holder{}) {
		return storedInstead(ctx, s, err)
	} else if err != nil {
		return nil, err
	}
	at, err := chooseServer(s, master)
	if err != nil {
		return nil, err
	}
	if _, err := Refresh(ctx, s); err != nil || s.DryRun {
		return nil, err
	}
	config, admin, err := issue(ctx, s, s.Snap.Live, at, holder.newName(), holder.TTL)
	if err != nil {
		return nil, err
	}
	if holder.TTL != 0 && admin.Expires.Equal(s.Snap.CAExpiry) {
		s.Warn(fmt.Sprintf("the cluster's CA expires on %s, which cuts the ttl of %s short", admin.Expires.Format(time.DateOnly), clusterfile.Duration(holder.TTL)))
	}
	s.Note(fmt.Sprintf("This kubeconfig is %s, and lasts until %s.", admin.Name, admin.Expires.Format(time.RFC3339)))
	return config, nil
}

func reachAPI(ctx context.Context, s *session.Session) error {
	err := s.Reach(ctx, cluster.ListedMasters(s.File))
	if err == nil && s.Snap.API == nil {
		err = s.Observer.Cluster(ctx, grantLimit)
	}
	if err != nil || s.Snap.API != nil {
		return err
	}
	return refusal.Health.Because("the API does not answer, and it holds the admin kubeconfigs' rights: %s", s.Snap.Outage).Fix("see: installer status")
}

// issue gives a kubeconfig that works by the time that it returns.
func issue(ctx context.Context, s *session.Session, settings *clusterfile.Cluster, at server, name string, ttl time.Duration) ([]byte, snapshot.Admin, error) {
	secrets, admins := s.Observer.Secrets, kube.Admins{Client: s.Gateway.API}
	admin := snapshot.Admin{Name: name, CA: secrets.Fingerprint()}
	config, err := secrets.Kubeconfig(settings.Metadata.Name, at.url, at.name, pki.Identity{User: admin.User(), Groups: []string{snapshot.AdminGroup}, Lifetime: ttl})
	if err == nil {
		admin.Expires, err = pki.Expiry(config)
	}
	if err != nil {
		return nil, admin, err
	}
	if err := wait.For(ctx, grantLimit, func(ctx context.Context) error { return admins.Grant(ctx, admin) }); err != nil {
		return nil, admin, fmt.Errorf("%w: %w\n  once that is fixed, run: installer kubeconfig", ErrNoRights, err)
	}
	tidying, cancel := context.WithTimeout(ctx, grantLimit)
	defer cancel()
	if err := admins.ForgetExpired(tidying); err != nil {
		s.Log.WithError(err).Debug("deleting the bindings of expired admin kubeconfigs")
	}
	return config, admin, nil
}

// Listed has the fields of runtime.Admin.
type Listed struct {
	Name, User      string
	Issued, Expires time.Time
	Works           bool
}

// List gives the admin kubeconfigs that have not been revoked.
func List(ctx context.Context, s *session.Session) ([]Listed, error) {
	if err := reachAPI(ctx, s); err != nil {
		return nil, err
	}
	if err := s.Observer.Admins(ctx); err != nil {
		return nil, err
	}
	trusted := pki.Fingerprints(s.Snap.Keys.CACert)
	return lists.Map(s.Snap.API.Admins, func(a snapshot.Admin) Listed {
		return Listed{a.Name, a.User(), a.Issued, a.Expires, a.Works(s.Snap.Now, trusted)}
	}), nil
}
