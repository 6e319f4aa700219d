package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/templates"
)

// element is a value of a document in upstream's form, of which the installer knows only a few fields: a table, a list or a scalar.
type element = any

// inner follows keys through tables. It gives nil, which reads as empty, if one is missing.
func inner(t table, keys ...string) table {
	for _, key := range keys {
		t, _ = t[key].(table)
	}
	return t
}

func entries(t table, key string) []element {
	list, _ := t[key].([]element)
	return list
}

func sortedKeys(t table) []string { return slices.Sorted(maps.Keys(t)) }

// entryWith gives the index of the first table in the list whose key has this value, or -1.
func entryWith(list []element, key string, value element) int {
	return slices.IndexFunc(list, func(entry element) bool { t, _ := entry.(table); return t[key] == value })
}

// withMissing adds to a list of tables those of ours whose key no entry has.
func withMissing(list, ours []element, key string) []element {
	for _, entry := range ours {
		if t, _ := entry.(table); entryWith(list, key, t[key]) < 0 {
			list = append(list, entry)
		}
	}
	return list
}

func plugin(admission table, name string) (found table) {
	plugins := entries(admission, "plugins")
	if i := entryWith(plugins, "name", name); i >= 0 {
		found, _ = plugins[i].(table)
	}
	return found
}

// combination adds to the user's documents what spec.hardening asks for, and what keeps the cluster's own programs from being locked out.
type combination struct{ spec clusterfile.Spec }

func (c combination) cis() bool { return c.spec.Hardening == clusterfile.CIS }

func (c combination) authentication(given table) table {
	if given == nil && !c.cis() {
		return nil
	}
	ours := builtIn("authentication.yaml")
	if anonymous := inner(given, "anonymous"); len(entries(anonymous, "conditions")) > 0 {
		anonymous["conditions"] = withMissing(entries(anonymous, "conditions"), entries(inner(ours, "anonymous"), "conditions"), "path")
	}
	if !c.cis() {
		delete(ours, "anonymous")
	}
	maps.Copy(ours, given)
	if c.spec.Kubernetes.Minor < 34 {
		ours["apiVersion"] = "apiserver.config.k8s.io/v1beta1"
	}
	return ours
}

// authorization keeps the system's requests from each webhook that is asked before Node and RBAC have both had their say.
// No check after a restart could stand in for this: a webhook may fail, or change its mind, at any time.
func (combination) authorization(given table) table {
	authorizers := entries(given, "authorizers")
	for _, entry := range authorizers[:max(entryWith(authorizers, "type", "Node"), entryWith(authorizers, "type", "RBAC"), 0)] {
		authorizer, _ := entry.(table)
		if webhook := inner(authorizer, "webhook"); webhook != nil {
			ours := table{"expression": strings.Join(strings.Fields(templates.Text("host/not-the-system.cel")), " ")}
			webhook["matchConditions"] = withMissing(entries(webhook, "matchConditions"), []element{ours}, "expression")
			webhook["matchConditionSubjectAccessReviewVersion"] = "v1"
		}
	}
	return given
}

func (c combination) admission(given table) table {
	if given == nil && !c.cis() {
		return nil
	}
	ours := builtIn("admission.yaml")
	if given == nil {
		return ours
	}
	if theirs := plugin(given, "PodSecurity"); theirs != nil {
		base := inner(plugin(ours, "PodSecurity"), "configuration")
		if !c.cis() {
			delete(base, "defaults")
		}
		merged := mergeTables(base, inner(theirs, "configuration"))
		exempt := entries(inner(merged, "exemptions"), "namespaces")
		for _, namespace := range entries(inner(base, "exemptions"), "namespaces") {
			if !slices.Contains(exempt, namespace) {
				exempt = append(exempt, namespace)
			}
		}
		inner(merged, "exemptions")["namespaces"], theirs["configuration"] = exempt, merged
	}
	if c.cis() {
		given["plugins"] = withMissing(entries(given, "plugins"), entries(ours, "plugins"), "name")
	}
	return given
}

// scheduler repeats what the flags say that the scheduler ignores once it has a file.
func (c combination) scheduler(given table) table {
	if given == nil {
		return nil
	}
	// As the scheduler writes its settings out.
	if connection := inner(given, "clientConnection"); connection["kubeconfig"] == "" {
		delete(connection, "kubeconfig")
	}
	ours := table{"clientConnection": table{"kubeconfig": Kubernetes + "scheduler.conf"}}
	if c.spec.Hardening != clusterfile.NoHardening {
		ours["enableProfiling"] = false
	}
	return mergeTables(ours, given)
}
