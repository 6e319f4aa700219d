package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/templates"
)

// DocumentsDir holds a master's Documents. A file there that no static pod names is removed when an update ends.
const DocumentsDir = own + "/api"

// The kinds of Document.
const (
	authenticationKind = "AuthenticationConfiguration"
	authorizationKind  = "AuthorizationConfiguration"
	admissionKind      = "AdmissionConfiguration"
	auditKind          = "Policy"
	schedulerKind      = "KubeSchedulerConfiguration"
)

// Document is a file of settings for the API server or the scheduler: the Clusterfile's document, with what spec.hardening and the
// cluster's own programs need of it.
//
// Its name has a sum of its content. So new content is a new flag, which restarts the program on one master at a time; the old
// file is still there for a rollback; and the API server, which reloads some of these files and ignores a bad one, sees none change.
type Document struct {
	File
	Program Program
	Flag    string

	kind    string
	content table
}

// Documents are a cluster's.
type Documents []Document

func readDocuments(settings *clusterfile.Cluster, components map[Program]component) (documents Documents, err error) {
	combine := combination{settings.Spec}
	for _, d := range []struct {
		kind, name string
		program    Program
		flag       string
		// combine takes and gives nil for no document.
		combine func(table) table
	}{
		{authenticationKind, "authentication", APIServer, "authentication-config", combine.authentication},
		{authorizationKind, "authorization", APIServer, "authorization-config", combine.authorization},
		{admissionKind, "admission", APIServer, "admission-control-config-file", combine.admission},
		{auditKind, "audit-policy", APIServer, "audit-policy-file", func(given table) table { return given }},
		{schedulerKind, "scheduler", Scheduler, "config", combine.scheduler},
	} {
		var content table
		text, err := settings.Merge([]byte("kind: " + d.kind))
		if err == nil {
			err = yaml.Unmarshal(text, &content)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the file's %s: %w", d.kind, err)
		}
		if content["apiVersion"] == nil {
			content = nil
		}
		// A flag of the user's names a file in the place of the one that spec.hardening asks for.
		if content = d.combine(content); content == nil || components[d.program].flag(d.flag) != "" {
			continue
		}
		data := asYAML(content)
		file := File{fmt.Sprintf("%s/%s-%s.yaml", DocumentsDir, d.name, checksum.Of(data)[:12]), 0o600, data}
		documents = append(documents, Document{file, d.program, d.flag, d.kind, content})
	}
	return documents, nil
}

func asYAML(content table) []byte {
	data, _ := yaml.Marshal(content) // It was decoded from YAML.
	return data
}

// builtIn gives one of the installer's own documents. Those are ours, so a failure is a bug.
func builtIn(name string) (content table) {
	if err := yaml.Unmarshal([]byte(templates.Text("host/"+name)), &content); err != nil {
		panic(err)
	}
	return content
}

// For gives those that a program reads.
func (ds Documents) For(program Program) Documents {
	return lists.Filter(ds, func(d Document) bool { return d.Program == program })
}

// Files gives them as masters get them.
func (ds Documents) Files() []File { return lists.Map(ds, func(d Document) File { return d.File }) }

// preview gives them without their secrets.
func (ds Documents) preview() []File {
	return lists.Map(ds, func(d Document) File {
		shown, _ := withoutSecrets("", d.content).(table)
		return File{d.Path, d.Mode, asYAML(shown)}
	})
}

// ReplacesAuditPolicy says whether the API servers go by the user's Policy, and not by AuditPolicy.
func (ds Documents) ReplacesAuditPolicy() bool { return ds.content(auditKind) != nil }

// PodSecurity is the level that is enforced in a namespace without a label.
func (ds Documents) PodSecurity() string {
	level, _ := inner(plugin(ds.content(admissionKind), "PodSecurity"), "configuration", "defaults")["enforce"].(string)
	return cmp.Or(level, "privileged")
}

// electsAsUsual says whether the scheduler's document leaves its Lease the usual name.
func (ds Documents) electsAsUsual() bool {
	election := inner(ds.content(schedulerKind), "leaderElection")
	name, _ := election["resourceName"].(string)
	namespace, _ := election["resourceNamespace"].(string)
	return (name == "" || name == string(Scheduler)) && (namespace == "" || namespace == "kube-system")
}

func (ds Documents) content(kind string) table {
	if i := slices.IndexFunc(ds, func(d Document) bool { return d.kind == kind }); i >= 0 {
		return ds[i].content
	}
	return nil
}

// references lists the other files that a program's documents name.
func (ds Documents) references(program Program) (found []reference) {
	var walk func(kind, key string, value element)
	walk = func(kind, key string, value element) {
		switch value := value.(type) {
		case table:
			for _, key := range sortedKeys(value) {
				walk(kind, key, value[key])
			}
		case []element:
			for _, entry := range value {
				walk(kind, key, entry)
			}
		case string:
			if strings.HasSuffix(key, "File") || key == "kubeconfig" || key == "path" && kind == admissionKind {
				found = append(found, reference{key + " in the " + kind, value})
			}
		}
	}
	for _, d := range ds.For(program) {
		walk(d.kind, "", d.content)
	}
	return found
}
