package runtime

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/installer/installer/internal/vip"
)

func TestAReportGivesTheVIPsStatusAsItsProgramDoes(t *testing.T) {
	const routed = `{"format":1,"version":"1.1.0","mode":"ipvs","backends":[{"address":"192.0.2.11","state":"ready","routed":true}]}`
	for text, routes := range map[string]bool{
		routed: true,
		strings.Replace(routed, "true", "false", 1):                  false,
		`{"format":1,"version":"1.1.0","mode":"none","backends":[]}`: false,
		"null": false,
	} {
		var status *vip.Status
		if err := json.Unmarshal([]byte(text), &status); err != nil {
			t.Fatal(err)
		}
		described := describeVIP(status)
		if got, err := json.Marshal(described); err != nil || string(got) != text || described.routes() != routes {
			t.Errorf("%s became %s, routing: %t, %v", text, got, described.routes(), err)
		}
	}
}
