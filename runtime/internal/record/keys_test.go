package record

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"
)

//go:embed testdata/cluster-3.json
var cluster3 string

func TestARecordOfFormat3HasItsRotationsAndRevokedAdmins(t *testing.T) {
	c := open[Cluster](t, cluster3)
	same(t, fmt.Sprint(c.AllCAs(), c.Keys.Rotates(CAs), c.Keys.Rotation.Stage == Switch)+" "+c.Revoked[0].Name, "[sha256:00 sha256:01 sha256:02] true true alice@laptop-k3x7qa")
	same(t, fmt.Sprint(c.Keys.ReplacedSince(Keys{}), c.Keys.ReplacedSince(c.Keys)), "[ca service-account-key encryption-key] []")
	same(t, string(Encode(*c)), cluster3)
}

func TestOlderRecordsBecomeFormat3WithTheirFirstCAAndNoRotation(t *testing.T) {
	for _, sample := range []string{cluster1, clusterWithVersions} {
		c, first := open[Cluster](t, sample), open[Cluster](t, cluster1)
		live, err := first.Live()
		if err != nil {
			t.Fatal(err)
		}
		saved, err := c.With(live, first.Members...)
		if err != nil {
			t.Fatal(err)
		}
		next := open[Cluster](t, string(Encode(saved)))
		same(t, fmt.Sprint(next.Format, next.AllCAs(), next.Keys.Rotation), "3 [sha256:00] <nil>")
	}
}

func TestARotationThatIsNotKnownIsDamage(t *testing.T) {
	for _, edit := range [][2]string{{`"of": "ca"`, `"of": "ssh"`}, {`"switch"`, `"swatch"`}} {
		if _, err := Decode[Cluster]([]byte(strings.Replace(cluster3, edit[0], edit[1], 1))); err == nil {
			t.Errorf("a record with %s opens", edit[1])
		}
	}
}
