package step

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Hook is a hook of the file, with its content.
type Hook struct {
	clusterfile.Hook
	Digest string
	// Program is the script's text, and Placed are the files.
	Program []byte
	Placed  []render.File
	// Noted are the files whose content a host remembers once the hook has run there. Planning sets it.
	Noted []string
}

// Targets lists the files that the hook places.
func (k Hook) Targets() (targets []string) {
	for _, f := range k.Files {
		targets = append(targets, f.Target)
	}
	return targets
}

func (k Hook) run(ctx context.Context, t *Target) error {
	files := append([]render.File{t.Records.hostFile(t.Node)}, k.Placed...)
	if k.Script != "" {
		// Not in /run, which is often mounted noexec.
		files = append(files, render.File{Path: "/etc/installer/hook", Mode: 0o700, Data: k.Program})
	}
	limit := cmp.Or(time.Duration(k.Timeout), 10*time.Minute)
	return t.Host.Send(ctx, "hook", files, snapshot.HookStamp(k.Hook), k.Digest, fmt.Sprint(max(int(limit.Seconds()), 1)),
		"INSTALLER_HOOK="+k.Name, "INSTALLER_WHEN="+string(k.When), "INSTALLER_CLUSTER="+t.Name,
		"INSTALLER_NODE_NAME="+t.Node.Name, "INSTALLER_NODE_IP="+t.Node.IP().String(), "INSTALLER_ROLE="+string(t.Node.Record.Role),
		"INSTALLER_POOL="+t.Node.Pool)
}

// RunHook runs a hook on a host that is joining or leaving.
type RunHook struct{ Hook Hook }

func (a RunHook) Kind() plan.Kind {
	return plan.Kind{Name: "hook", Asked: true, Subject: a.Hook.Name, Bounded: true}
}

func (a RunHook) Describe(plan.Node) string {
	text := fmt.Sprintf("run the %s hook %s", a.Hook.When, a.Hook.Name)
	for _, target := range a.Hook.Targets() {
		text += ", placing " + target
	}
	return text
}

func (RunHook) Remedy(plan.Node) string { return "fix the hook or take it out of the file" + again }

func (a RunHook) Do(ctx context.Context, t *Target) error {
	if err := a.Hook.run(ctx, t); err != nil {
		return err
	}
	return NoteFiles{a.Hook.Noted}.Do(ctx, t)
}

// UpdateByHook runs a hook on a host in use, as an update whose only change is that hook.
type UpdateByHook struct{ Update }

func (a *UpdateByHook) Kind() plan.Kind             { return RunHook{a.Hooks[0]}.Kind() }
func (a *UpdateByHook) Describe(n plan.Node) string { return RunHook{a.Hooks[0]}.Describe(n) }
func (a *UpdateByHook) Remedy(n plan.Node) string   { return RunHook{}.Remedy(n) }

// RearmHooks lets the before-remove hooks run again some day, on a host whose removal was given up.
type RearmHooks struct{}

func (RearmHooks) Kind() plan.Kind           { return plan.Kind{Name: "rearm-hooks"} }
func (RearmHooks) Describe(plan.Node) string { return "forget that its removal had begun" }
func (RearmHooks) Do(ctx context.Context, t *Target) error {
	return t.Host.Change(ctx, "rearm-hooks", nil)
}
