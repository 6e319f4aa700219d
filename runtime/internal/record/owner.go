package record

import (
	"encoding/json"
	"errors"

	"github.com/installer/installer/runtime/internal/format"
)

// OwnerKey lies under the cluster's prefix in an external etcd, so that it goes wherever the data goes.
// No resource can have it: an API group's name holds a dot.
const OwnerKey = "installer/owner"

type owner struct {
	Format  int      `json:"format"`
	Cluster Identity `json:"cluster"`
}

// EncodeOwner gives the value of OwnerKey.
func EncodeOwner(cluster Identity) []byte {
	data, _ := json.Marshal(owner{Format, cluster}) // It holds only strings and a number.
	return data
}

// DecodeOwner opens the value of OwnerKey, and refuses one that a newer release wrote.
func DecodeOwner(data []byte) (Identity, error) {
	var o owner
	err := json.Unmarshal(data, &o)
	switch newer := format.Check("it", o.Format, Format); {
	case newer != nil:
		return Identity{}, newer
	case err != nil || o.Format < 1 || o.Cluster.ID == "":
		return Identity{}, errors.New("it is damaged")
	}
	return o.Cluster, nil
}
