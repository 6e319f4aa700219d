package clusterfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/edit"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// sourceName stands in messages for a file whose bytes are all that we have.
const sourceName = "Clusterfile"

// AddHosts returns src, the bytes of a Clusterfile, with the hosts that it does not list yet, and otherwise
// unchanged. A host is written with the SSH settings that differ from spec.ssh, a literal secret as
// {prompt: true}. Paths are written as they are, so a relative one will start at the file's folder.
func AddHosts(src []byte, masters, nodes []Host) ([]byte, error) {
	d, e, encoding, err := beginEdit(src)
	if err != nil {
		return nil, err
	}
	isMaster := map[string]bool{}
	for _, h := range d.listed {
		isMaster[strings.ToLower(h.ID())] = h.master
	}
	want := [2][]Host{d.cluster.Spec.Masters, d.cluster.Spec.Nodes}
	var groups []*tree.Node
	for i, role := range []string{"master", "node"} {
		var added []Host
		for _, h := range [][]Host{masters, nodes}[i] {
			id := d.cluster.Complete(h).ID()
			if master, listed := isMaster[strings.ToLower(id)]; listed && master != (i == 0) {
				return nil, fmt.Errorf("%s is listed in the other role; delete it before it joins as a %s", tree.Printable(id), role)
			} else if listed {
				continue
			}
			isMaster[strings.ToLower(id)] = i == 0
			h.SSH = h.SSH.without(d.cluster.Spec.SSH).withSecrets(prompted)
			added = append(added, h)
			want[i] = append(want[i], d.cluster.Complete(h))
		}
		switch spec := d.root.Get("spec"); {
		case added == nil:
		case d.dialect == native:
			e.Append(spec, []string{role + "s"}, encodeHosts(added).Kids, "masters")
		case spec.Get("hosts").Zero():
			e.Append(spec, []string{role + "s", "ipList"}, encodeHosts(added).Kids, "masters")
		default:
			groups = append(groups, d.dialect.groups(role, added)...)
		}
	}
	if groups != nil {
		e.Append(d.root.Get("spec"), []string{"hosts"}, groups, "")
	}
	return d.finishEdit(src, e, encoding, want, len(want[0])+len(want[1]) > len(d.listed))
}

// groups writes hosts as entries of sealer's or sealos's spec.hosts.
func (dia dialect) groups(role string, hosts []Host) (groups []*tree.Node) {
	for i, h := range hosts {
		address := h.Address
		if dia == sealos {
			address, h.SSH.Port = h.hostPort(h.SSH.Port), 0
		}
		if i == 0 || !sameSettings(hosts[i], hosts[i-1]) {
			group := &tree.Node{Kind: tree.Map}
			group.Put("ips", &tree.Node{Kind: tree.List}).Put("roles", &tree.Node{Kind: tree.List, Kids: []*tree.Node{tree.Str(role)}})
			h.Address = ""
			if encode(h) != nil {
				group.Kids = append(group.Kids, encode(h).Kids...)
			}
			for theirs, ours := range importedSSHNames() {
				if n := group.Get("ssh", ours); n != nil {
					n.Key = theirs
				}
			}
			if port := group.Get("ssh", "port"); port != nil {
				port.Kind = tree.String
			}
			groups = append(groups, group)
		}
		ips := groups[len(groups)-1].Get("ips")
		ips.Kids = append(ips.Kids, tree.Str(address))
	}
	return groups
}

// RemoveHosts returns src, the bytes of a Clusterfile, without the hosts whose Host.ID is among ids, and
// otherwise unchanged. An id that the file does not list is no error.
func RemoveHosts(src []byte, ids []string) ([]byte, error) {
	d, e, encoding, err := beginEdit(src)
	if err != nil {
		return nil, err
	}
	unwanted := map[string]bool{}
	for _, id := range ids {
		unwanted[strings.ToLower(id)] = true
	}
	gone := func(h Host) bool { return unwanted[strings.ToLower(h.ID())] }
	spec := d.cluster.Spec
	want := [2][]Host{slices.DeleteFunc(slices.Clone(spec.Masters), gone), slices.DeleteFunc(slices.Clone(spec.Nodes), gone)}
	if len(want[0]) == 0 {
		return nil, errors.New("the last master cannot be removed; `installer reset` destroys the whole cluster")
	}
	removals := map[*tree.Node][]*tree.Node{} // by list
	for _, entry := range split(d.listed, func(h listedHost) *tree.Node { return h.entry }) {
		if n := entry[0].entry; n.Parent.Is(tree.List) && !slices.ContainsFunc(entry, func(h listedHost) bool { return !gone(h.Host) }) {
			removals[n.Parent] = append(removals[n.Parent], n)
			continue
		}
		for _, hosts := range split(entry, func(h listedHost) *tree.Node { return h.scalar }) {
			switch n, words := hosts[0].scalar, remaining(hosts, gone); {
			case !slices.ContainsFunc(hosts, func(h listedHost) bool { return gone(h.Host) }):
			case words == nil && n.Parent.Is(tree.List):
				removals[n.Parent] = append(removals[n.Parent], n)
			default:
				e.Replace(n, words)
			}
		}
	}
	for items := range maps.Values(removals) {
		e.Remove(items)
	}
	return d.finishEdit(src, e, encoding, want, len(want[0])+len(want[1]) < len(d.listed))
}

// split cuts hosts wherever key changes.
func split[K comparable](hosts []listedHost, key func(listedHost) K) (parts [][]listedHost) {
	start := 0
	for i := range hosts {
		if i+1 == len(hosts) || key(hosts[i+1]) != key(hosts[i]) {
			parts, start = append(parts, hosts[start:i+1]), i+1
		}
	}
	return parts
}

// remaining returns the words of a host list without the hosts that go. Untouched words stay as typed.
func remaining(hosts []listedHost, gone func(Host) bool) (words []string) {
	for _, word := range split(hosts, func(h listedHost) string { return h.word }) {
		var kept []Host
		for _, h := range word {
			if !gone(h.Host) {
				kept = append(kept, h.bare)
			}
		}
		if len(kept) == len(word) {
			words = append(words, word[0].word)
			continue
		}
		for h := range runs(kept, sameSettings) {
			text := h.hostPort(h.SSH.Port)
			if h.SSH.User != "" {
				text = h.SSH.User + "@" + text
			}
			words = append(words, text)
		}
	}
	return words
}

func beginEdit(src []byte) (*decoder, *edit.Editor, tree.Encoding, error) {
	d, err := parse(src, sourceName, "")
	if err != nil {
		return nil, nil, tree.Encoding{}, err
	}
	text, encoding, err := tree.DecodeText(src)
	return d, edit.New(text, d.root), encoding, err
}

// finishEdit returns the edited file only if it reads as the old one with the wanted masters and nodes.
func (d *decoder) finishEdit(src []byte, e *edit.Editor, encoding tree.Encoding, want [2][]Host, changed bool) ([]byte, error) {
	if !changed {
		return bytes.Clone(src), nil
	}
	expected := d.cluster
	expected.Spec.Masters, expected.Spec.Nodes = want[0], want[1]
	// Writing it out checks the new hosts apart from the edit, and gives one form to compare.
	before, err := expected.write(expected.document(prompted))
	if err != nil {
		return nil, unplaced(err)
	}
	if line := d.overlays.FirstAtOdds(siteOf(expected.Spec), siteOf(d.cluster.Spec)); line != 0 {
		return nil, fmt.Errorf("line %d of the Clusterfile repeats what the list of hosts says, and would no longer be true; "+
			"remove it, which changes nothing, and run the same command again", line)
	}
	if text, err := e.Result(); err == nil {
		if result, err := encoding.Encode(text); err == nil && sameCluster(before, result) {
			return result, nil
		}
	}
	return nil, errors.New("the hosts cannot be edited without changing something else in the Clusterfile, such as an " +
		"anchor that others use or the default subnets; edit the file by hand and run `installer apply`")
}

// sameCluster reports whether two files describe one cluster, literal secrets aside.
func sameCluster(a, b []byte) bool {
	var clusters [2]*Cluster
	for i, data := range [][]byte{a, b} {
		d, err := parse(data, "", "")
		if err != nil {
			return false
		}
		clusters[i] = &d.cluster
	}
	return clusters[0].document(prompted).Block("") == clusters[1].document(prompted).Block("") &&
		reflect.DeepEqual(clusters[0].overlays, clusters[1].overlays)
}
