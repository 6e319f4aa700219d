package snapshot

// Settings has the SHA-256 of each value in a TOML file, by its dotted path. A value may be a password, so no more is kept.
type Settings map[string]string

// ContainerdFiles is what a containerd of ours reads as it starts.
type ContainerdFiles struct {
	// Sum is the SHA-256 that config.toml would have in the installer's own layout.
	Sum    string
	Config Settings
	// DropIns are by their paths.
	DropIns map[string]Settings
}
