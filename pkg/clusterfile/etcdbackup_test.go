package clusterfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

func TestABackupScheduleIsCompletedAndSurvivesTheStoredForm(t *testing.T) {
	for text, want := range map[string]string{
		"{schedule: 360m}":                             "{6h 10 }",
		"{schedule: 2:30, keep: 3}":                    "{02:30 3 }",
		"{schedule: daily}":                            "{00:00 10 }",
		"{schedule: hourly, dir: /var/backups//etcd/}": "{1h 10 /var/backups/etcd}",
		"{}":                "{6h 5 }",
		"{keep: 3}":         "{6h 3 }",
		"{schedule: never}": "{never 0 }",
	} {
		file, err := parseSections("etcd: {backup: " + text + "}")
		var stored []byte
		if err == nil {
			stored, err = file.Marshal()
		}
		if err == nil {
			file, err = clusterfile.Parse(strings.NewReader(string(stored)), "stored", "/")
		}
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := fmt.Sprint(file.Spec.Etcd.Backup); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAnExternalEtcdGetsNoSchedule(t *testing.T) {
	for _, backup := range []string{"", ", backup: {schedule: never}"} {
		file, err := parseSections("etcd: {external: {endpoints: ['https://etcd.example'], caFile: a, certFile: b, keyFile: c}" + backup + "}")
		if err == nil {
			_, err = file.Marshal()
		}
		if err != nil || file.Spec.Etcd.Backup != (clusterfile.EtcdBackup{}) {
			t.Errorf("%q: got %v, %v", backup, file, err)
		}
	}
}

func TestFaultsInABackupScheduleAreNamedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"{schedule: off}":                             "or never",
		"{schedule: '0 2 * * *'}":                     "such as 02:30",
		"{schedule: 24:00}":                           "not a schedule",
		"{schedule: 1s}":                              "10s or more",
		"{schedule: 6h, keep: 0}":                     "from 1 to",
		"{schedule: 6h, dir: backups}":                "absolute path",
		"{schedule: 6h, dir: '/srv/a %n'}":            "absolute path",
		"{schedule: 6h, dir: /var/lib/etcd/snapshot}": "erased when its host leaves",
	} {
		_, err := parseSections("etcd: {backup: " + text + "}")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "Clusterfile:7") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
