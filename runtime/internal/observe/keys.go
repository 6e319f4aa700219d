package observe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// readKeys reads every master's keys, takes those that they agree on, and notes each master's bad ones.
// It fails rather than let keys that could not be read pass for keys that do not exist.
func (o *Observer) readKeys(ctx context.Context, masters []*snapshot.Host) error {
	s := &o.Snapshot
	// A master that never started may hold the keys of an earlier try.
	masters = slices.DeleteFunc(slices.Clone(masters), func(h *snapshot.Host) bool { return h.Facts.CA != "" && !s.Record.HasHad(h.Facts.CA) })
	held, failure := o.fetchKeys(ctx, masters)
	masters = slices.DeleteFunc(masters, func(h *snapshot.Host) bool { return held[h] == nil })
	copies := map[bool][]map[string][]byte{}
	for _, h := range masters {
		copies[s.Superseded(h)] = append(copies[s.Superseded(h)], held[h])
	}
	agreed := gateway.Agree(copies[false], copies[true], s.Record.Keys)
	lacking := slices.DeleteFunc(render.SharedSecrets(), func(path string) bool { return agreed.Files[path] != nil })
	complete := func(h *snapshot.Host) bool { return h.Facts.Has(render.SharedSecrets()...) }
	switch {
	case len(masters) == 0, len(lacking) > 0 && len(s.Record.Founders) > 0 && !slices.ContainsFunc(masters, complete):
		return failure
	case len(lacking) > 0 && !slices.Equal(lacking, []string{render.EncryptionPath}):
		return errors.Join(failure, lostKeys(lacking))
	}
	secrets, err := gateway.LoadSecrets(agreed.Files, o.settings().Spec.Certificates)
	if err != nil {
		return fmt.Errorf("reading the cluster's keys: %w", err)
	}
	secrets, lost := secrets.Following(s.Record.Keys)
	if lost == nil && s.Record.Keys.Rotates(record.EncryptionKey) {
		agreed.Files[render.EncryptionPath] = secrets.Encryption()
	}
	o.Secrets, s.HasPKI, s.CAExpiry, s.Keys, s.KeyFaults = secrets, true, secrets.CAExpiry(), secrets.Summary(), nil
	s.Keys.NewLost = lost != nil
	// Until the switch nothing depends on the new keys, and the rotation starts over with others.
	if r := s.Record.Keys.Rotation; lost != nil && r.Stage != record.Trust {
		s.KeyFaults = append(s.KeyFaults, lostKeys([]string{"copy of the new " + r.Of.Noun()}))
	}
	if len(lacking) > 0 {
		s.KeyFaults = append(s.KeyFaults, lostKeys(lacking))
	}
	for _, path := range agreed.Disputed {
		s.KeyFaults = append(s.KeyFaults, refusal.Keys.Because("the masters hold different versions of %s, and no majority tells which is right", path).
			Fix("copy the right one, with the key or certificate of the same name, to the other masters"))
	}
	for _, h := range masters {
		h.BadKeys, h.Expiry = badKeys(held[h], agreed, secrets.Authority), firstExpiry(held[h])
		linked := lists.Filter(h.Facts.Broken, func(path string) bool { return held[h][path] != nil && !slices.Contains(h.BadKeys, path) })
		h.BadKeys = append(h.BadKeys, linked...)
		setOldKeysApart(h, held[h], s.Record.Keys)
	}
	// The keys are known even if this fails, which lets a rotation replace a CA that has expired.
	if o.cluster, err = o.World.Open(secrets.Authority); err != nil {
		return fmt.Errorf("reading the cluster's keys: %w", err)
	}
	return nil
}

// setOldKeysApart tells a running master that a rotation has yet to reach from one that is damaged.
func setOldKeysApart(h *snapshot.Host, held map[string][]byte, keys record.Keys) {
	differs := func(kind record.KeyKind) bool {
		paths := render.KeyPaths(kind)
		return slices.ContainsFunc(paths, func(path string) bool { return slices.Contains(h.BadKeys, path) }) && gateway.Usable(kind, held)
	}
	h.OldKeys = ""
	switch changing := h.Facts.Stamps.KeysChanging(); {
	case !h.Facts.Stamps.Started():
	case keys.Rotation != nil && (changing || differs(keys.Rotation.Of)):
		h.OldKeys = keys.Rotation.Of
	case changing, len(keys.CAs) > 0 && differs(record.CAs):
		h.OldKeys = record.CAs
	}
	h.BadKeys = slices.DeleteFunc(h.BadKeys, func(path string) bool {
		return slices.Contains(render.KeyPaths(h.OldKeys), path) || h.OldKeys == record.CAs && slices.Contains(render.MasterSecrets(), path)
	})
}

// firstExpiry leaves out the certificates that end with their CA, which no renewal would change.
func firstExpiry(held map[string][]byte) (first time.Time) {
	ends := func(paths []string) (all []time.Time) {
		for _, path := range paths {
			if !strings.HasSuffix(path, ".crt") && !strings.HasSuffix(path, ".conf") {
				continue
			}
			// One that cannot be read is among the bad keys.
			if end, err := pki.Expiry(held[path]); err == nil {
				all = append(all, end)
			}
		}
		return all
	}
	cas := ends(render.SharedSecrets())
	for _, end := range ends(render.MasterSecrets()) {
		if !slices.ContainsFunc(cas, end.Equal) && (first.IsZero() || end.Before(first)) {
			first = end
		}
	}
	return first
}

func lostKeys(paths []string) refusal.Reason {
	return refusal.Keys.Because("no master that answers holds a usable %s", strings.Join(paths, ", ")).
		Fix("restart no master; bring back one that has it, copy it from a backup, or run: installer restore --from FILE")
}

// Assume takes every master to have these files, and each host the records that the caller has put among its facts.
func (o *Observer) Assume(files []render.File) error {
	o.assumed = map[string][]byte{}
	for _, f := range files {
		o.assumed[f.Path] = f.Data
		for _, h := range o.Snapshot.Hosts {
			if h.Role == record.Master {
				h.Facts.Paths[f.Path], h.Facts.Sums[f.Path] = snapshot.File, checksum.Of(f.Data)
			}
		}
	}
	return o.readRecord()
}

// fetchKeys gives each master's files by path. A master that fails is unknown from then on.
func (o *Observer) fetchKeys(ctx context.Context, masters []*snapshot.Host) (held map[*snapshot.Host]map[string][]byte, failure error) {
	var mu sync.Mutex
	held = map[*snapshot.Host]map[string][]byte{}
	wait.Each(ctx, o.Concurrency, masters, func(ctx context.Context, h *snapshot.Host) {
		paths := slices.DeleteFunc(slices.Concat(render.SharedSecrets(), render.MasterSecrets()), func(path string) bool { return h.Facts.Sums[path] == "" || o.assumed[path] != nil })
		files, err := map[string][]byte{}, error(nil)
		if len(paths) > 0 {
			files, err = o.World.Shell(h.ID(), h.Spec).Fetch(ctx, paths...)
		}
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failure = errors.Join(failure, fmt.Errorf("%s: reading the cluster's keys: %w", o.Snapshot.Label(h), err))
			fail(h, fmt.Errorf("reading the cluster's keys: %w", err))
			return
		}
		maps.Copy(files, o.assumed)
		held[h] = files
	})
	return held, failure
}

func badKeys(held map[string][]byte, agreed gateway.Agreement, authority *pki.Authority) (bad []string) {
	for _, path := range render.SharedSecrets() {
		if agreed.Files[path] != nil && len(agreed.Disputed) == 0 && !bytes.Equal(held[path], agreed.Files[path]) {
			bad = append(bad, path)
		}
	}
	var names []string
	files := pki.Files{}
	for _, path := range render.MasterSecrets() {
		if data, has := held[path]; has || path != render.SuperAdminConf {
			name := strings.TrimPrefix(path, render.Kubernetes)
			names, files[name] = append(names, name), data
		}
	}
	for _, name := range authority.Unusable(names, files) {
		bad = append(bad, render.Kubernetes+name)
	}
	return bad
}
