package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/scrub"
)

// diff is Cluster.Diff for the documents.
func (ds Documents) diff(earlier Documents) []string {
	var d documentDiff
	for _, kind := range []string{authenticationKind, authorizationKind, admissionKind, auditKind, schedulerKind} {
		was, now := earlier.content(kind), ds.content(kind)
		if reflect.DeepEqual(was, now) {
			continue
		}
		d.tables(kind, settingsIn(kind, was), settingsIn(kind, now))
	}
	return d.lines
}

// settingsIn gives what a document sets, or what holds without one.
func settingsIn(kind string, content table) table {
	if content == nil && kind == auditKind {
		content = builtIn("audit-policy.yaml")
	}
	content = maps.Clone(content)
	delete(content, "apiVersion")
	delete(content, "kind")
	return content
}

type documentDiff struct{ lines []string }

func (d *documentDiff) tables(path string, was, now table) {
	both := table{}
	maps.Copy(both, was)
	maps.Copy(both, now)
	for _, key := range sortedKeys(both) {
		d.compare(path+"."+key, key, was[key], now[key])
	}
}

// compare takes nil for a value that is not there.
func (d *documentDiff) compare(path, key string, was, now element) {
	wasTable, nowTable := asTable(was), asTable(now)
	wasList, nowList := asList(was), asList(now)
	switch {
	case reflect.DeepEqual(was, now):
	case wasTable != nil && nowTable != nil && !secretKey(key):
		d.tables(path, wasTable, nowTable)
	case wasList != nil && nowList != nil && !secretKey(key):
		d.lists(path, wasList, nowList)
	default:
		d.show("- ", path, withoutSecrets(key, was))
		d.show("+ ", path, withoutSecrets(key, now))
	}
}

// lists leaves out the entries that both end with, so that one which is put in or taken out does not show all later ones as changed.
func (d *documentDiff) lists(path string, was, now []element) {
	for len(was) > 0 && len(now) > 0 && reflect.DeepEqual(was[len(was)-1], now[len(now)-1]) {
		was, now = was[:len(was)-1], now[:len(now)-1]
	}
	at := func(list []element, i int) element {
		if i >= len(list) {
			return nil
		}
		return list[i]
	}
	for i := range max(len(was), len(now)) {
		d.compare(fmt.Sprintf("%s[%d]", path, i), "", at(was, i), at(now, i))
	}
}

// show gives a value one line if it is short, and else each of its parts.
func (d *documentDiff) show(sign, path string, value element) {
	const short = 80
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It was decoded from YAML.
	switch pem, _ := value.(string); {
	case value == nil:
	case strings.Contains(pem, "-----BEGIN CERTIFICATE-----"), strings.HasSuffix(path, ".certData"), strings.HasSuffix(path, ".caData"):
		d.lines = append(d.lines, fmt.Sprintf("%s%s: (certificates, sha256:%.12s)", sign, path, checksum.Of([]byte(pem))))
	case text.Len() > short && asTable(value) != nil:
		for _, key := range sortedKeys(asTable(value)) {
			d.show(sign, path+"."+key, asTable(value)[key])
		}
	case text.Len() > short && asList(value) != nil:
		for i, entry := range asList(value) {
			d.show(sign, fmt.Sprintf("%s[%d]", path, i), entry)
		}
	default:
		d.lines = append(d.lines, sign+path+": "+strings.TrimSpace(text.String()))
	}
}

func asTable(value element) table    { t, _ := value.(table); return t }
func asList(value element) []element { list, _ := value.([]element); return list }

func secretKey(key string) bool { return key == "keyData" || secretName.MatchString(key) }

// withoutSecrets copies the value of a key, without what its keys' names or its texts' looks give away as a secret.
func withoutSecrets(key string, value element) element {
	if value != nil && secretKey(key) {
		return "(hidden)"
	}
	switch value := value.(type) {
	case table:
		shown := table{}
		for key, kid := range value {
			shown[key] = withoutSecrets(key, kid)
		}
		return shown
	case []element:
		return append([]element{}, lists.Map(value, func(entry element) element { return withoutSecrets("", entry) })...)
	case string:
		return strings.ReplaceAll(new(scrub.Scrubber).Text(urlLogin.ReplaceAllString(value, "://"+scrub.Mark+"@")), scrub.Mark, "(hidden)")
	}
	return value
}
