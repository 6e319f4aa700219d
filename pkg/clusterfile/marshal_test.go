package clusterfile

import (
	"bytes"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// uncomment switches on the settings that a file shows in comments.
func uncomment(text string) string {
	return regexp.MustCompile(`(?m)^( +)# ( *[a-z]\w+:)`).ReplaceAllString(text, "$1$2")
}

func TestWrittenFilesReadAsTheSameCluster(t *testing.T) {
	for _, text := range []string{minimal, sample(t, "full"), sample(t, "sealos"), sealerV1, head + "  masters: ['2001:db8::1-2001:db8::3']\n"} {
		want := mustParse(t, text)
		stored, err1 := want.Marshal()
		converted, _, err2 := Convert(strings.NewReader(text), "f", "/site")
		if err1 != nil || err2 != nil {
			t.Fatal(err1, err2)
		}
		for _, data := range [][]byte{stored, converted} {
			got := mustParse(t, string(data))
			got.Warnings = want.Warnings
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v\nwant %+v\nfrom:\n%s", got, want, data)
			}
		}
	}
}

func TestConvertLeavesOutDefaults(t *testing.T) {
	got, warnings, err := Convert(strings.NewReader(minimal+"  network: {cni: flannel}\n"), "f", "/")
	if want := head + "  masters:\n    - 198.51.100.1\n"; string(got) != want || warnings != nil || err != nil {
		t.Errorf("got %s, %v, %v", got, warnings, err)
	}
}

func TestAnyTextReachesKubeadmAsThatText(t *testing.T) {
	texts := rapid.OneOf(rapid.String(), rapid.StringMatching(`[0-9a-fxon_.:+ \n#'"~-]{0,6}`))
	rapid.Check(t, func(t *rapid.T) {
		want := texts.Draw(t, "text")
		written := (&tree.Node{Kind: tree.Map}).Put("a", tree.Str(want)).Block("")
		// A struct field would make the library turn numbers back into strings.
		data, err := yaml.YAMLToJSON([]byte(written))
		var got struct{ A *string }
		if err != nil || json.Unmarshal(data, &got) != nil || got.A == nil || *got.A != want {
			t.Fatalf("%q reads as %s, %v", written, data, err)
		}
	})
}

func TestTheStarterIsValidAlsoWithItsCommentedSettings(t *testing.T) {
	for _, ssh := range []SSH{{}, {User: "ops", Password: LiteralSecret("hunter2")}} {
		masters, _ := ParseHosts("192.0.2.1-192.0.2.3")
		data, err := Starter("007", DefaultVersion(), masters, nil, ssh)
		if err != nil || bytes.Contains(data, []byte("hunter2")) {
			t.Fatalf("%s, %v", data, err)
		}
		for _, text := range []string{string(data), uncomment(string(data))} {
			if c := mustParse(t, text); ids(c.Spec.Masters) != ids(masters) || c.Metadata.Name != "007" {
				t.Errorf("got %+v", c)
			}
		}
	}
	if _, err := Starter("a\nb: c", DefaultVersion(), nil, nil, SSH{}); err == nil || !strings.HasPrefix(err.Error(), "metadata.name:") {
		t.Errorf("got %v", err)
	}
}

func schemaAccepts(t *testing.T) func(text string) error {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema()))
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("schema.json", doc) != nil {
		t.Fatal("the schema is not JSON: ", err)
	}
	compiled, err := compiler.Compile("schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) error {
		for part := range strings.SplitSeq(text, "\n---\n") {
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(asJSON(t, part)))
			if err == nil {
				err = compiled.Validate(value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func walk(n *tree.Node, visit func(*tree.Node)) {
	for _, kid := range n.Kids {
		visit(kid)
		walk(kid, visit)
	}
}

func TestTheSchemaAgreesWithTheDecoder(t *testing.T) {
	accepts := schemaAccepts(t)
	full := sample(t, "full")
	stored, _ := mustParse(t, full).Marshal()
	for _, text := range []string{minimal, clean, full, string(stored), sample(t, "external")} {
		if err := accepts(text); err != nil {
			t.Error(err)
		}
	}
	docs, _ := tree.Read(full, new(tree.Report))
	agree := func(change string, n *tree.Node) {
		text := docs[0].Block("")
		if _, err := tryParse(text); (err == nil) != (accepts(text) == nil) {
			t.Errorf("%s %s: the decoder says %v, the schema %v", change, n.Path(), err, accepts(text))
		}
	}
	var keys []string
	walk(docs[0], func(n *tree.Node) {
		keys = append(keys, n.Key)
		if n.Parent.Key == "kubelet" {
			return // The schema lets a pool's fields pass, as it does the kubeadm documents.
		}
		old := *n
		*n = *n.With(tree.List, "")
		n.Kids = []*tree.Node{{Kind: tree.List, Kids: []*tree.Node{tree.Str("a")}}}
		agree("nesting", n)
		*n = old
		if n.Parent.Kind == tree.Map && n.Parent.Key != "labels" && n.Parent.Key != "mirrors" {
			n.Key += "x"
			agree("misspelling", n)
		}
		*n = old
	})
	// An external etcd rules out some of what that file sets.
	external, _ := tree.Read(sample(t, "external"), new(tree.Report))
	walk(external[0], func(n *tree.Node) { keys = append(keys, n.Key) })
	var described func(*schema)
	described = func(s *schema) {
		for name, property := range s.Properties {
			if !slices.Contains(keys, name) && name != "value" {
				t.Errorf("testdata/full.yaml lacks the field %s", name)
			}
			described(property)
		}
		if s.Items != nil {
			described(s.Items)
		}
	}
	described(schemaOf(reflect.TypeFor[Cluster](), ""))
}
