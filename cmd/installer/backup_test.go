package main

import "testing"

func TestBackupAndRestoreStopAtBadInputBeforeTheyDial(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal)
	write(t, "private", "AGE-SECRET-KEY-hunter2\n")
	write(t, "sealed", "age-encryption.org/v1\n-> scrypt salt 18\n")
	write(t, "empty", "")
	for line, want := range map[string]string{
		"backup --out -":                                     "standard output",
		"backup --passphrase-file=":                          "is blank",
		"backup --passphrase-env NOT_SET_ANYWHERE":           "not set",
		"backup --ask-passphrase":                            "no terminal",
		"backup --recipients-file private":                   "not an age public key",
		"backup --recipients-file empty":                     "not an age public key",
		"backup --recipient age1x --passphrase-file private": "not both",
		"restore": "from",
		"restore --from a --from-survivor 127.0.0.1":    "from-survivor",
		"restore --from-survivor 127.0.0.1,127.0.0.2":   "one host",
		"restore --from sealed --identity no-such-file": "no-such-file",
	} {
		expect(t, line, "", exitUsage, want)
	}
	for path, want := range map[string]string{
		"missing": "no such file", ".": "not a regular file", "Clusterfile": "not a backup", "empty": "cut short", "sealed": "--passphrase-file",
	} {
		expect(t, "restore --yes --from "+path, "", exitRefused, want)
	}
}
