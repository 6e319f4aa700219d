package main

import "testing"

func TestAPlanIsFoldedBetweenWords(t *testing.T) {
	for _, c := range []struct {
		text string
		cols int
		want string
	}{
		{"  ! wipe it: erases all\n1. Next\n", 14, "  ! wipe it:\n    erases all\n1. Next\n"},
		{"  - fits exactly\n", 16, "  - fits exactly\n"},
		{"  - /a/very/long/path and\n", 10, "  - /a/very/long/path\n    and\n"},
		{"- 長い 長い\n", 10, "- 長い\n  長い\n"},
		{"- two  spaces\n\n", 20, "- two  spaces\n\n"},
		{"- no terminal at all\n", 0, "- no terminal at all\n"},
	} {
		if got := fold(c.text, c.cols); got != c.want {
			t.Errorf("%q in %d columns: got %q, want %q", c.text, c.cols, got, c.want)
		}
	}
}

func TestCommandsAndTablesInAMessageStayWhole(t *testing.T) {
	const pasted = "\n  ssh-keygen -R 192.0.2.11\nwipe it: installer delete --nodes n1\n  firewall-cmd --add-port=6443/tcp\nm1  192.0.2.11  master  ready"
	if got := foldMessage("Error: the host key has changed"+pasted, 20); got != "Error: the host key\n  has changed"+pasted {
		t.Errorf("got %q", got)
	}
}
