package record

import "strings"

// Restoring is what a second run needs to know of a restore that has not finished.
type Restoring struct {
	// Source tells this restore from one of other data: the snapshot's SHA-256, or "survivor:" and a node name.
	Source string `json:"source"`
	// Seed is the node name of the master that gets the data. The others copy it from there.
	Seed string `json:"seed"`
	// Upgrading says that the data is from the middle of an upgrade, so its add-ons may be of the release before.
	Upgrading bool `json:"upgrading,omitempty"`
	// Departed names the Nodes that the data may hold although they are no longer members.
	Departed []string `json:"departed,omitempty"`
}

// FinishRestore names the command that goes on with the cluster's unfinished restore.
func (c Cluster) FinishRestore() string {
	name, fromSurvivor := strings.CutPrefix(c.Restoring.Source, "survivor:")
	if !fromSurvivor {
		return "finish it, from the same backup, with: installer restore --from FILE"
	}
	for _, m := range c.Active() {
		if m.Name == name {
			return "finish it with: installer restore --from-survivor " + m.ID
		}
	}
	return "finish it with: installer restore --from-survivor " + name
}
