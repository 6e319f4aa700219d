package store

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/internal/vip"
)

const goodConfig = `{"format":1,"vip":"198.18.9.9","port":6443,"nodeIP":"198.18.0.2","mode":"auto","serverName":"a","caFile":"b","stateDir":"c","listen":""}`

func virtual() netip.Addr { return netip.MustParseAddr("198.18.9.9") }

func TestABadConfigNamesItsFault(t *testing.T) {
	if _, err := parseConfig([]byte(goodConfig)); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{`"format":1`, `"format":2,"more":1`, "newer"},
		{`"format":1,`, ``, `"format" must be 1`},
		{`198.18.9.9`, `127.0.0.1`, "vip must"},
		{`198.18.0.2`, `fd00::2`, "same family"},
		{`6443`, `0`, "port must"},
		{`auto`, `iptables`, "mode must"},
		{`"listen"`, `"lisen"`, "lisen"},
		{`"a"`, `""`, "serverName"},
		{`}`, `}}`, "JSON"},
	} {
		if _, err := parseConfig([]byte(strings.Replace(goodConfig, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s as %s: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestAListIsTakenWholeOrNotAtAll(t *testing.T) {
	for addresses, want := range map[string]string{
		`"198.18.0.2","198.18.0.1","198.18.0.2"`: "[198.18.0.1 198.18.0.2]",
		``:                                       "[]",
		`"198.18.0.1",""`:                        "[]",
		`"198.18.0.1",null`:                      "[]",
		`"198.18.0.1","m2"`:                      "[]",
		`"198.18.0.1","fd00::1"`:                 "[]",
		`"198.18.9.9"`:                           "[]",
		`"0.0.0.0"`:                              "[]",
	} {
		got, err := ParseMasters([]byte(`{"format":1,"addresses":[`+addresses+`]}`), virtual())
		if fmt.Sprint(got) != want || (err != nil) != (want == "[]") {
			t.Errorf("%s: got %v, %v; want %s", addresses, got, err, want)
		}
	}
}

func TestSavingReplacesADamagedListButNotANewerOne(t *testing.T) {
	cfg, list := vip.Config{VIP: virtual(), StateDir: t.TempDir()}, []netip.Addr{netip.MustParseAddr("198.18.0.1")}
	for old, want := range map[string]error{`{"form`: nil, `{"format":2}`: ErrNewer} {
		if err := os.WriteFile(filepath.Join(cfg.StateDir, vip.MastersFile), []byte(old), 0o600); err != nil {
			t.Fatal(err)
		}
		saveErr := SaveMasters(cfg, list)
		got, loadErr := LoadMasters(cfg)
		if !errors.Is(saveErr, want) || !errors.Is(loadErr, want) || want == nil && !slices.Equal(got, list) {
			t.Errorf("over %s: saved with %v, loaded %v with %v", old, saveErr, got, loadErr)
		}
		if files, _ := os.ReadDir(cfg.StateDir); len(files) != 1 {
			t.Errorf("left %v behind", files)
		}
	}
}

func FuzzWhateverIsAcceptedIsUsable(f *testing.F) {
	f.Add([]byte(goodConfig))
	f.Add([]byte(`{"format":1,"addresses":["198.18.0.1"]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if list, err := ParseMasters(data, virtual()); err == nil && (len(list) == 0 || !list[0].Is4() || !list[len(list)-1].Is4()) {
			t.Errorf("accepted %v", list)
		}
		if cfg, err := parseConfig(data); err == nil && (!cfg.VIP.IsValid() || cfg.VIP.BitLen() != cfg.NodeIP.BitLen()) {
			t.Errorf("accepted %+v", cfg)
		}
	})
}
