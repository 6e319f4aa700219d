package snapshot

import "github.com/installer/installer/runtime/internal/firewall"

// Firewall is the state of a host's firewalld or ufw.
type Firewall struct {
	// Runs says that one is active. Unknown says that it did not tell its rules.
	Runs, Unknown bool
	// Noted are the rules that the installer has added to it.
	Noted []firewall.Rule
	// Sum is that of what the installer last asked of it. Earlier releases left none.
	Sum string
	// Pending describes some of the rules in which it differs from that.
	Pending []string
}
