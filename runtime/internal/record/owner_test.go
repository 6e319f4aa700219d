package record_test

import (
	"testing"

	"github.com/installer/installer/runtime/internal/record"
)

func FuzzDecodeOwner(f *testing.F) {
	f.Add([]byte(`{"format":1,"cluster":{"id":"abc","name":"prod","ca":"sha256:00"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		owner, err := record.DecodeOwner(data)
		if err != nil {
			return
		}
		if again, err := record.DecodeOwner(record.EncodeOwner(owner)); err != nil || again != owner || owner.ID == "" {
			t.Errorf("%+v became %+v, %v", owner, again, err)
		}
	})
}
