package runtime

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/installer/installer/internal/vip"
)

func TestAReportGivesTheVIPsStatusAsItsProgramDoes(t *testing.T) {
	const routed = `{"format":1,"version":"1.1.0","mode":"ipvs","backends":[{"address":"192.0.2.11","state":"ready","routed":true}]}`
	for _, text := range []string{routed, strings.Replace(routed, "true", "false", 1), `{"format":1,"version":"1.1.0","mode":"none","backends":[]}`, "null"} {
		var status *vip.Status
		if err := json.Unmarshal([]byte(text), &status); err != nil {
			t.Fatal(err)
		}
		if got, err := json.Marshal(describeVIP(status)); err != nil || string(got) != text {
			t.Errorf("%s became %s, %v", text, got, err)
		}
	}
}
