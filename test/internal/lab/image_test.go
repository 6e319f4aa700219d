package lab

import (
	"strings"
	"testing"
)

func TestEachHostGetsTheImageChosenForIt(t *testing.T) {
	for choice, want := range map[ImageChoice]string{
		"":                     "debian12 debian12 debian12 debian12",
		"debian13":             "debian13 debian13 debian13 debian13",
		"rhel":                 "debian12 debian12 rhel rhel",
		"v2=ubuntu,debian13":   "debian13 debian13 debian13 ubuntu",
		"rhel,n1=debian13":     "debian12 debian13 rhel rhel",
		"debian13,m1=debian12": "debian12 debian13 debian13 debian13",
	} {
		layout := Layout{Masters: 1, Nodes: 1, VMs: 2, Images: choice}
		var got []string
		for _, h := range layout.hosts() {
			got = append(got, layout.image(h).Name)
		}
		if err := layout.Validate(); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %v, %v", choice, got, err)
		}
	}
}

func TestAChoiceOfImagesThatCannotBeMetIsRefused(t *testing.T) {
	for choice, want := range map[ImageChoice]string{
		"arch":                    `no image "arch": it has debian12, debian13`,
		"m1=":                     `no image ""`,
		"n1=debian13":             `no host "n1"`,
		"rhel":                    "add --vms 1",
		"m1=ubuntu":               "m1 is a container",
		"debian12,debian13":       "both debian12 and debian13",
		"m1=debian13,m1=debian12": "names m1 twice",
	} {
		if err := (Layout{Masters: 1, Images: choice}).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", choice, err)
		}
	}
}

func TestTheClusterfileNamesTheUserOfAnImageThatRefusesRoot(t *testing.T) {
	got, err := Layout{Masters: 1, VMs: 2, Images: "v1=ubuntu"}.clusterfile()
	if err != nil || !strings.Contains(got, "  nodes:\n    - ubuntu@198.18.3.1\n    - 198.18.3.2\n") {
		t.Errorf("%v\n%s", err, got)
	}
}
