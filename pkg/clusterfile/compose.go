package clusterfile

import (
	"bytes"
	"fmt"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Compose returns a short native file for these settings and further documents, whose relative paths start at dir.
// Unlike Marshal, it writes the secrets that they hold. Settings that are not valid give Faults.
func Compose(name string, s Spec, documents []byte, dir string) ([]byte, error) {
	draft := Cluster{Metadata: Metadata{name}, Spec: s}
	c, err := Parse(bytes.NewReader(append([]byte(draft.revealed().Block("")), documents...)), "", dir)
	if err != nil {
		return nil, err
	}
	doc := c.revealed()
	dropDefaults(doc.Get("spec"), c.Spec)
	return c.write(doc)
}

// revealed returns the Cluster document with its secrets.
func (c *Cluster) revealed() *tree.Node {
	// A literal is never encoded, so a reference stands in for each until then.
	literals := map[string]string{}
	references := map[Secret]Secret{}
	doc := c.documentOf(c.Spec, func(_ string, literal Secret) Secret {
		if references[literal].IsZero() {
			references[literal] = Secret{Env: fmt.Sprint("literal ", len(literals))}
			literals[references[literal].Env] = literal.literal.Value()
		}
		return references[literal]
	})
	var reveal func(*tree.Node)
	reveal = func(n *tree.Node) {
		if text, stands := literals[n.Get("env").Value()]; stands {
			n.Kind, n.Text, n.Kids = tree.String, text, nil
		}
		for _, kid := range n.Kids {
			reveal(kid)
		}
	}
	reveal(doc)
	return doc
}
