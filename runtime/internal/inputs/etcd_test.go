package inputs_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/inputs"
)

func TestOneMisspeltFileDoesNotPassForAMachineWithoutEtcdsFiles(t *testing.T) {
	dir := t.TempDir()
	e := clusterfile.ExternalEtcd{CAFile: dir + "/ca", CertFile: dir + "/crt", KeyFile: dir + "/key"}
	if _, err := inputs.EtcdCredentials(e); !errors.Is(err, inputs.ErrNoEtcdFiles) {
		t.Errorf("got %v", err)
	}
	if err := errors.Join(os.WriteFile(e.CAFile, nil, 0o600), os.WriteFile(e.KeyFile, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := inputs.EtcdCredentials(e); err == nil || !strings.Contains(err.Error(), "certFile") || !strings.Contains(err.Error(), e.CertFile) {
		t.Errorf("got %v", err)
	}
}
