package record

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"
)

//go:embed testdata/cluster-3-adoption.json
var clusterAdopted string

func TestARecordKeepsItsAdoptionUntilThatIsEnded(t *testing.T) {
	c := open[Cluster](t, clusterAdopted)
	same(t, string(Encode(*c)), clusterAdopted)
	live, err := c.Live()
	if err != nil {
		t.Fatal(err)
	}
	next, err := c.With(live, open[Cluster](t, cluster1).Members...)
	if err != nil {
		t.Fatal(err)
	}
	same(t, fmt.Sprint(next.Adoption, live.Spec.Network.Existing, live.Spec.Masters[0].Schedulable), "&{true} true true")
}

func TestTheAdoptionOfAClusterThatEncryptsAlreadyIsStoredToo(t *testing.T) {
	encrypting := open[Cluster](t, strings.Replace(clusterAdopted, `"plaintext": true`, "", 1))
	same(t, fmt.Sprint(open[Cluster](t, string(Encode(*encrypting))).Adoption, open[Cluster](t, cluster3).Adoption), "&{false} <nil>")
}
