package clusterfile

import (
	"errors"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

func TestAValueOfAnyShapeAnywhereGivesFaultsOrACluster(t *testing.T) {
	shapes, _ := tree.ReadExact(`[null, " ", ",", "x\e", 0, [], [[a]], [{a: b}], {a: [b]}]`, new(tree.Report))
	for _, text := range []string{sample(t, "full"), sample(t, "sealer"), sample(t, "sealos"), sealerV1} {
		docs, _ := tree.Read(text, new(tree.Report))
		for _, doc := range docs {
			walk(doc, func(n *tree.Node) {
				old := *n
				defer func() { *n = old }()
				for _, shape := range shapes[0].Kids {
					n.Kind, n.Text, n.Kids = shape.Kind, shape.Text, shape.Kids
					text := docs[0].Block("")
					if doc != docs[0] {
						text += "---\n" + doc.Block("")
					}
					c, err := tryParse(text)
					if faults, ok := errors.AsType[Faults](err); ok && !strings.Contains(faults.Error(), "\x1b") {
						continue
					}
					if err == nil {
						_, err = c.Marshal()
					}
					if err != nil {
						t.Errorf("%s as %s: %q", n.Path(), shape.Flow(false), err)
					}
				}
			})
		}
	}
}
