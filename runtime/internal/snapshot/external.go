package snapshot

import (
	"fmt"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
)

// EtcdContent is what an external etcd holds under the cluster's prefix.
type EtcdContent struct {
	Prefix string
	// Owner is the cluster that marked the prefix as its own, if any did.
	Owner record.Identity
	// Used says that there are keys besides that mark.
	Used bool
}

// Admit refuses a cluster that would share the prefix with another. A first install that made a new CA before it
// stored anything is still the same cluster.
func (c EtcdContent) Admit(cluster record.Identity) error {
	if c.Owner.ID != "" && cluster.Is(c.Owner) || !c.Used && (c.Owner.ID == "" || c.Owner.ID == cluster.ID) {
		return nil
	}
	return refusal.EtcdData.Because("the external etcd already holds %s, which a cluster with new keys could not read", c).
		Fix("list that cluster's masters, or set another etcd-prefix; only if it is gone for good, run: etcdctl del --prefix %q", c.Prefix)
}

func (c EtcdContent) String() string {
	switch {
	case c.Owner.ID != "":
		return fmt.Sprintf("the data of cluster %s (ID %s) under %s", c.Owner.Name, c.Owner.ID, c.Prefix)
	case c.Used:
		return "another cluster's data under " + c.Prefix
	}
	return "nothing under " + c.Prefix
}

// Lacks says whether any of the files, given as SHA-256 by path, is missing or has other content.
func (f *Facts) Lacks(sums map[string]string) bool {
	for path, sum := range sums {
		if f.Sums[path] != sum {
			return true
		}
	}
	return false
}
