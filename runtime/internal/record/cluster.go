package record

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
)

// keptRemoved bounds the removed members that are remembered so that a repeated delete knows them.
const keptRemoved = 200

// Cluster lets any machine take the cluster over. Of the masters' copies, the highest generation counts.
type Cluster struct {
	Format     int      `json:"format"`
	Cluster    Identity `json:"cluster"`
	Generation int      `json:"generation"`
	// Founders is etcd's fixed member list, kept only until the first install has a working API.
	Founders []Peer   `json:"founders,omitempty"`
	Members  []Member `json:"members"`
	// Applied has the sum of the settings from which each part in the API was made: kubeadm's ConfigMaps and the system's pods.
	Applied map[string]string `json:"applied,omitempty"`
	// Versions are those of containerd, runc and etcd, whether the settings chose them or not. Runs reads them.
	Versions map[string]string `json:"versions,omitempty"`
	// Digests has that of each program and image that hosts were given, by its name, version and architecture.
	Digests  map[string]string `json:"digests,omitempty"`
	Keys     Keys              `json:"keys,omitzero"`
	Revoked  []Revoked         `json:"revoked,omitempty"`
	Adoption *Adoption         `json:"adoption,omitempty"`
	// Clusterfile holds the live settings and the active members, without secrets.
	Clusterfile string `json:"clusterfile"`

	// Epoch is the generation with which the last restore began, and that restore's time in Unix seconds.
	Epoch     int        `json:"epoch,omitempty"`
	Restoring *Restoring `json:"restoring,omitempty"`
}

// Peer is a member of etcd.
type Peer struct {
	Name string     `json:"name"`
	IP   netip.Addr `json:"ip"`
}

// State says whether a member still belongs to the cluster.
type State string

// The states of a member.
const (
	Active State = "active"
	// Abandoned was removed while out of reach, so it still holds the installer's files.
	Abandoned State = "abandoned"
	Removed   State = "removed"
)

// Member is a host that is in the cluster, or was.
type Member struct {
	// ID is the host's address in the Clusterfile, with its port if that is not the usual one.
	ID     string       `json:"id"`
	Name   string       `json:"name"`
	Role   Role         `json:"role"`
	NodeIP []netip.Addr `json:"nodeIP"`
	State  State        `json:"state"`
	Login  Login        `json:"login"`
}

// Login is how a member's SSH settings differ from spec.ssh, to reach it once the file no longer lists it.
type Login struct {
	Address      string `json:"address"`
	Port         uint16 `json:"port,omitempty"`
	User         string `json:"user,omitempty"`
	KeyFile      string `json:"keyFile,omitempty"`
	PasswordEnv  string `json:"passwordEnv,omitempty"`
	PasswordFile string `json:"passwordFile,omitempty"`
}

// LoginOf notes what is particular about logging in to a host.
func LoginOf(file *clusterfile.Cluster, h clusterfile.Host) Login {
	usual := file.Complete(clusterfile.Host{Address: h.Address}).SSH
	login := Login{Address: h.Address}
	if !h.SSH.DefaultPort {
		login.Port = h.SSH.Port
	}
	if h.SSH.User != usual.User {
		login.User = h.SSH.User
	}
	if h.SSH.KeyFile != usual.KeyFile {
		login.KeyFile = h.SSH.KeyFile
	}
	if h.SSH.Password.Env != usual.Password.Env || h.SSH.Password.File != usual.Password.File {
		login.PasswordEnv, login.PasswordFile = h.SSH.Password.Env, h.SSH.Password.File
	}
	return login
}

// Host gives the member as the file would list it.
func (m Member) Host(file *clusterfile.Cluster) clusterfile.Host {
	return file.Complete(clusterfile.Host{Address: m.Login.Address, SSH: clusterfile.SSH{
		Port: m.Login.Port, User: m.Login.User, KeyFile: m.Login.KeyFile,
		Password: clusterfile.Secret{Env: m.Login.PasswordEnv, File: m.Login.PasswordFile},
	}})
}

// Active lists the members that belong to the cluster. A nil record has none.
func (c *Cluster) Active() []Member {
	if c == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Members), func(m Member) bool { return m.State != Active })
}

// Member finds a member in any state by its ID.
func (c *Cluster) Member(id string) (Member, bool) {
	if c != nil {
		if i := slices.IndexFunc(c.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
			return c.Members[i], true
		}
	}
	return Member{}, false
}

// Live opens the stored Clusterfile. What it leaves out means what it did when it was stored.
func (c *Cluster) Live() (*clusterfile.Cluster, error) {
	live, err := clusterfile.ParseStored(strings.NewReader(c.Clusterfile), ClusterPath, "/")
	if err == nil && c.Format == 1 {
		migrateSettings(&live.Spec, c.Clusterfile)
	}
	return live, err
}

// With gives the record after these members changed, describing the active ones as settings does.
func (c Cluster) With(settings *clusterfile.Cluster, changed ...Member) (Cluster, error) {
	ids, names := map[string]bool{}, map[string]bool{}
	for _, m := range changed {
		ids[m.ID] = true
		// An active member under a new address is the same member.
		names[m.Name] = names[m.Name] || m.State == Active
	}
	members := slices.DeleteFunc(slices.Clone(c.Members), func(m Member) bool {
		return ids[m.ID] || m.State == Active && names[m.Name]
	})
	members = append(members, changed...)

	active, removed := map[string]bool{}, 0
	for i, m := range slices.Backward(members) {
		active[m.ID] = m.State == Active
		if m.State == Removed {
			removed++
			if removed > keptRemoved {
				members = slices.Delete(members, i, i+1)
			}
		}
	}
	inactive := func(h clusterfile.Host) bool { return !active[h.ID()] }
	described := *settings
	described.Spec.Masters = slices.DeleteFunc(slices.Clone(settings.Spec.Masters), inactive)
	described.Spec.Nodes = slices.DeleteFunc(slices.Clone(settings.Spec.Nodes), inactive)
	text, err := described.Marshal()
	c.Format, c.Members, c.Clusterfile = ClusterFormat, members, string(text)
	return c, err
}
