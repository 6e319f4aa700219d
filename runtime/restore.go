package runtime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// RestoreOptions are the options of Restore, which takes either From or Survivor.
type RestoreOptions struct {
	Options
	// From is a file that Backup wrote, or a master's scheduled snapshot.
	From string
	// Identities, each the text of an age identity file, or Passphrase open an encrypted backup. The default is to ask.
	Identities []string
	Passphrase clusterfile.Secret
	// Survivor is the master, by address or node name, whose data a cluster that has lost quorum goes on with.
	Survivor *clusterfile.Host
}

// Restore rebuilds the control plane on the file's masters, blank or not, and sets aside the data that it replaces.
// Workers and their pods carry on. A backup is refused unless it holds a cluster whose Secrets can be read;
// proving that takes as much room in the temporary folder as etcd's database.
func Restore(ctx context.Context, file *clusterfile.Cluster, o RestoreOptions) (*Result, error) {
	if (o.From == "") == (o.Survivor == nil) {
		return nil, errors.New("a restore takes either a backup or a survivor")
	}
	ctx, s, err := open(ctx, file, o.Options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.lockAs(plan.Restore)
	intent := plan.Intent{Verb: plan.Restore}
	if o.From != "" {
		stored, err := s.readBackup(ctx, o)
		if err != nil {
			return nil, err
		}
		defer stored.Close()
		from := s.backups.From
		intent.Source = plan.Source{Record: &from.Record, Kubernetes: from.Kubernetes, Created: from.Created, Sum: from.Sum}
	}
	if intent.Site, err = s.readRestoreSite(ctx); err != nil {
		return nil, err
	}
	if err := s.probe(ctx, "Look at the hosts", func(ctx context.Context) error {
		return s.observeRestore(ctx, &intent, o.Survivor)
	}); err != nil {
		return nil, err
	}
	p, err := s.planRestore(ctx, intent)
	if err != nil {
		return nil, err
	}
	if o.From != "" {
		if err := s.takeBackupKeys(ctx, o.From, p); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if err != nil {
			return nil, refused(err)
		}
	}
	return s.carryOut(ctx, p, Removal{})
}

// readBackup checks the whole backup before any host is dialled. The file stays open, so it cannot be swapped.
func (s *session) readBackup(ctx context.Context, o RestoreOptions) (*os.File, error) {
	// Opening a pipe would wait for its writer.
	info, err := os.Stat(o.From)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", o.From)
	}
	var stored *os.File
	if err == nil {
		stored, err = os.Open(o.From)
	}
	if err != nil {
		return nil, refused(fmt.Errorf("cannot read the backup: %w", err))
	}
	s.Progress.Stage("Check the backup")
	task := s.Progress.Start("backup", "verify "+info.Name())
	s.backups.From, err = backup.Read(ctx, io.NewSectionReader(stored, 0, info.Size()), o.unlock)
	if task.End(err); err == nil {
		from := s.backups.From
		s.note(fmt.Sprintf("the backup is of cluster %s at %s, taken %s", from.Record.Cluster.Name, from.Kubernetes, from.Created.UTC().Format(time.RFC3339)))
		return stored, nil
	}
	if stored.Close(); ctx.Err() != nil {
		return nil, err
	}
	return nil, refused(fmt.Errorf("cannot restore %s: %w", o.From, err))
}

// readRestoreSite reads what hosts need. Add-ons come back with the data, so their sources may be out of reach.
func (s *session) readRestoreSite(ctx context.Context) (*plan.Site, error) {
	site, err := s.readSite(ctx, plan.Join)
	if err != nil {
		return nil, err
	}
	files, err := render.New(s.file)
	if err = errors.Join(err, s.inputs.LoadCAs(), s.inputs.LoadPasswords(s.Prompt)); err != nil {
		return nil, refused(err)
	}
	site.Registries = s.registrySums(files)
	return site, nil
}

// observeRestore also looks at the members that only a record names: masters may still serve, and workers must learn the new ones.
func (s *session) observeRestore(ctx context.Context, intent *plan.Intent, survivor *clusterfile.Host) error {
	present := func(m record.Member) bool {
		return m.State == record.Active || m.State == record.Abandoned && m.Role == record.Master
	}
	if err := s.look(ctx, plan.Listed(s.file), present); err != nil {
		return err
	}
	if old := intent.Source.Record; old != nil && old.Cluster.Name == s.file.Metadata.Name {
		unlisted := plan.Unlisted(s.file, old, func(m record.Member) bool {
			_, known := s.snap.Record.Member(m.ID)
			return m.State == record.Active && (!known || s.snap.Record.Generation < old.Generation)
		})
		if err := s.look(ctx, unlisted, present); err != nil {
			return err
		}
	}
	if survivor != nil {
		h, err := plan.Find(s.file, s.snap.Record, *survivor)
		if err == nil && h.Role != record.Master {
			err = fmt.Errorf("%s is a worker, and holds no data of etcd\n  name a master as the survivor", h.ID())
		}
		if err != nil {
			return marked{err, ErrNoSuchHost}
		}
		intent.Source.Survivor = h.ID()
		if s.snap.Host(h.ID()) == nil {
			return marked{fmt.Errorf("%s was removed from the cluster", survivor.Address), ErrNoSuchHost}
		}
	}
	for _, h := range s.snap.Hosts {
		if h.Listed && h.Facts != nil {
			intent.Targets = append(intent.Targets, h.ID())
		}
	}
	var patience time.Duration
	if survivor != nil || s.snap.Record != nil && s.snap.Record.Restoring != nil {
		patience = electionPatience
	}
	if err := s.observer.Quorum(ctx, patience); survivor != nil || ctx.Err() != nil {
		return err
	}
	return nil // A backup brings its own keys, so those on the masters may be past reading.
}

// planRestore examines only blank hosts: the others are in use, which is no fault.
func (s *session) planRestore(ctx context.Context, intent plan.Intent) (*plan.Plan, error) {
	p, err := s.plan(ctx, intent)
	if err != nil {
		return nil, err
	}
	blank := intent
	blank.Targets = slices.DeleteFunc(slices.Clone(intent.Targets), func(id string) bool { return s.snap.Host(id).Facts.Record != nil })
	if err = errors.Join(s.checkBundle(intent), s.preflightNewHosts(ctx, blank)); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, refused(err)
	}
	return p, nil
}
