package clusterfile

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// listedHost is a host with the place where the file lists it.
type listedHost struct {
	Host
	master bool
	entry  *tree.Node // what can go once all its hosts have: an item of masters or nodes, or a group
	scalar *tree.Node // the host list that names it
	word   string     // its part of that list
	bare   Host       // what the word alone says of it
}

func (d *decoder) hostList(n *tree.Node, role *[]Host) {
	master := role == &d.cluster.Spec.Masters
	entries := n.Kids
	switch {
	case n.Scalar():
		entries = []*tree.Node{n}
	case n.Is(tree.Map):
		d.Fault(n, `must be a list; start each host with "- "`)
		return
	}
	d.listed = slices.Grow(d.listed, min(len(entries), maxHosts))
	for _, entry := range entries {
		switch {
		case d.tooMany:
		case entry.Scalar():
			d.addHosts(entry, entry, Host{}, master)
		case entry.Is(tree.List):
			d.Fault(entry, "must be an address or a map; put quotes round an IPv6 address in brackets")
		case !entry.Zero():
			var settings Host
			d.object(entry, reflect.ValueOf(&settings).Elem())
			if settings.Address != "" {
				d.checkTaints(entry, settings.Taints)
				d.addHosts(entry, entry.Get("address"), settings, master)
			} else if d.at[&settings.Address] == nil {
				d.Fault(entry, "a host needs an address")
			}
		}
	}
}

// addHosts lists the hosts that scalar names, each with settings.
func (d *decoder) addHosts(entry, scalar *tree.Node, settings Host, master bool) {
	before := len(d.listed)
	for word := range words(scalar.Text) {
		if d.tooMany || d.Full() {
			return
		}
		hosts, err := expand(word, maxHosts-len(d.listed))
		if err != nil {
			d.tooMany = errors.Is(err, errTooManyHosts)
			d.Fault(scalar, "%v", err)
			continue
		}
		for _, bare := range hosts {
			h := settings
			h.Address = bare.Address
			h.SSH.User, h.SSH.Port = d.login(scalar, bare.SSH, settings.SSH.User, settings.SSH.Port)
			d.listed = append(d.listed, listedHost{h, master, entry, scalar, word, bare})
		}
	}
	if count := len(d.listed) - before; count > 1 && (settings.Name != "" || settings.NodeIP != nil) {
		d.Fault(scalar, "these %d hosts cannot share a name or nodeIP; list them one by one", count)
		for i := range d.listed[before:] {
			d.listed[before+i].Name, d.listed[before+i].NodeIP = "", nil
		}
	}
}

// login joins the user and port in an address with those beside it. In sealos's files the address wins.
func (d *decoder) login(n *tree.Node, inline SSH, user string, port uint16) (string, uint16) {
	if inline.User != "" && user != "" && inline.User != user {
		d.Fault(n, "the user is given as both %s and %s; keep one of them", inline.User, user)
	}
	if inline.Port != 0 && port != 0 && inline.Port != port && d.dialect == native {
		d.Fault(n, "the port is given as both %d and %d; keep one of them", inline.Port, port)
	}
	return cmp.Or(inline.User, user), cmp.Or(inline.Port, port)
}

func (d *decoder) checkTaints(entry *tree.Node, taints []Taint) {
	seen := map[Taint]bool{}
	for _, t := range taints {
		t.Value = ""
		if seen[t] && !d.Full() {
			d.Fault(entry.Get("taints"), "%s has two values; keep one of them", t)
		}
		seen[t] = true
	}
}

func (d *decoder) bastion(n *tree.Node) *Bastion {
	var b Bastion
	if n.Scalar() {
		b.Address = n.Value()
	} else {
		d.object(n, reflect.ValueOf(&b).Elem())
		if b.Address == "" {
			if d.at[&b.Address] == nil {
				d.Fault(n, "a bastion needs an address")
			}
			return nil
		}
		n = n.Get("address")
	}
	switch hosts, err := ParseHosts(b.Address); {
	case err != nil:
		d.Fault(n, "%v", err)
	case len(hosts) != 1:
		d.Fault(n, "must be one host; for a chain, use ProxyJump in ssh_config")
	default:
		b.Address = hosts[0].Address
		b.User, b.Port = d.login(n, hosts[0].SSH, b.User, b.Port)
	}
	return &b
}

// placeHosts completes the listed hosts and puts them in the spec.
func (d *decoder) placeHosts() {
	spec := &d.cluster.Spec
	spec.SSH = spec.SSH.over(SSH{})
	size := 0
	for i := range d.listed {
		h := &d.listed[i]
		h.Host = d.cluster.Complete(h.Host)
		size += len(h.Labels) + len(h.Taints)
		if size > tree.MaxEntries {
			d.Fault(h.entry, "the hosts have more than 250,000 labels and taints in all; use fewer")
			return
		}
		// The hosts of a range must not change together.
		h.Labels, h.Taints = maps.Clone(h.Labels), slices.Clone(h.Taints)
		if h.master {
			spec.Masters = append(spec.Masters, h.Host)
		} else {
			spec.Nodes = append(spec.Nodes, h.Host)
		}
	}
}
