package main

import (
	"os"
	"strings"
	"testing"
)

func TestLogsAndPruneRefuseWhatMakesNoSense(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal)
	for line, want := range map[string]string{
		"logs ../../etc":             "not the name of a unit",
		"logs kube*":                 "not the name of a unit",
		"logs a b":                   `not also "b"`,
		"logs --since 0s":            "more than 0",
		"logs --since 1h --tail 3":   "only one of",
		"logs --since yesterday":     "such as 90s",
		"cache prune --days 0":       "--all",
		"cache prune --days 3 --all": "only one of",
	} {
		expect(t, line, "", exitUsage, want)
	}
	expect(t, "logs etcd", "", exitFailed, "127.0.0.1:1")
}

func TestPruneRemovesNothingUnasked(t *testing.T) {
	sandbox(t)
	expect(t, "cache prune", "", 0, "Nothing to remove")
	dir, err := os.UserCacheDir()
	if err == nil {
		dir += "/installer/v1/partial/"
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	write(t, dir+"new-1", strings.Repeat("x", 200_000))
	expect(t, "cache prune --all", "", exitRefused, "--yes")
	expect(t, "cache prune --all --dry-run", "", 0, "would free 0.2 MB")
	expect(t, "cache prune --yes", "", 0, "Nothing to remove")
	expect(t, "cache list", "", 0, "holds 0.2 MB")
	expect(t, "cache prune --all --yes", "", 0, "Freed 0.2 MB")
	expect(t, "cache list -o json", "", 0, `"entries": []`)
}
