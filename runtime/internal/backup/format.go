// Package backup writes and reads backups: tar files, optionally inside age. templates/host/backup.sh writes them too.
package backup

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/format"
	"github.com/installer/installer/runtime/internal/record"
)

// Format is the version that this release writes, and the newest that it reads.
const Format = 1

// The entries, in order. The keys come after the record, named by their paths below /etc/kubernetes.
const (
	manifestName = "installer-backup.json"
	recordName   = "cluster.json"
	snapshotName = "etcd.db"
	sumsName     = "SHA256SUMS"
)

// Manifest comes first in every format, so that any release can tell a newer backup from a damaged one.
type Manifest struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
	// Kubernetes is the release on the master. During an upgrade it is ahead of the record's.
	Kubernetes clusterfile.Version `json:"kubernetes"`
}

// Contents is all of a backup but its snapshot.
type Contents struct {
	Manifest
	Record record.Cluster
	// Secrets holds the CAs and keys by their paths on a master.
	Secrets map[string][]byte
}

func decodeManifest(data []byte) (m Manifest, err error) {
	var head struct {
		Format int `json:"format"`
	}
	_ = json.Unmarshal(data, &head) // What is wrong with it is named below.
	if err := format.Check("it", head.Format, Format); err != nil {
		return m, err
	}
	if err = json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("%s: %w", manifestName, err)
	}
	if m.Format < 1 || m.Created.IsZero() || m.Kubernetes == (clusterfile.Version{}) {
		return m, fmt.Errorf("%s lacks its format, time or release", manifestName)
	}
	return m, nil
}
