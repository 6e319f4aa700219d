package main

import (
	"runtime/debug"
	"testing"
)

func TestWithoutTheLinkerTheCommitComesFromGosRecordOfTheBuild(t *testing.T) {
	for want, build := range map[string]*debug.BuildInfo{
		"0123abcd":     {Main: debug.Module{Version: "v1.0.0"}, Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: "0123abcd"}}},
		"0123456789ab": {Main: debug.Module{Version: "v0.0.0-20260102030405-0123456789ab"}},
		"":             {Main: debug.Module{Version: "(devel)"}},
	} {
		if got := commitOf(build); got != want {
			t.Errorf("%s: got %q, want %q", build.Main.Version, got, want)
		}
	}
}
