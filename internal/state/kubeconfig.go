package state

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/url"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Described gives what a kubeconfig's entry tells of its cluster.
func Described(c *api.Cluster) (described Cluster) {
	if block, _ := pem.Decode(c.CertificateAuthorityData); block != nil {
		described.CA = fmt.Sprintf("sha256:%x", sha256.Sum256(block.Bytes)) // As in the cluster's record.
	}
	if u, err := url.Parse(c.Server); err == nil {
		described.Addresses = []string{u.Hostname()}
	}
	return described
}

func clusterOfKubeconfig(path string) (Cluster, bool) {
	config, err := clientcmd.LoadFromFile(path)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return Cluster{}, false
	}
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	if cluster == nil {
		return Cluster{}, false
	}
	return Described(cluster), true
}

// ContextName gives the name under which a claimed cluster is merged into a kubeconfig: the usual one, or that with
// the start of its ID. merged describes the kubeconfig's entries by name.
func (f Folder) ContextName(id, usual string, merged map[string]Cluster) (string, error) {
	l, err := f.read()
	if err != nil {
		return "", err
	}
	own := l.find(id)
	if own == nil {
		return "", fmt.Errorf("%s changed during the run\n  run the same command again", f)
	}
	distinct := fmt.Sprintf("%s.%.8s", usual, fileWord(id))
	held, taken := merged[usual]
	if taken && own.is(held) {
		return usual, nil
	}
	if _, before := merged[distinct]; before || own.Apart {
		return distinct, nil
	}
	gone := own.meets(held)
	if i := slices.IndexFunc(l.Clusters, func(e *entry) bool { return e.is(held) }); i >= 0 {
		gone = l.Clusters[i].Gone
	}
	if taken && !gone {
		return distinct, nil
	}
	return usual, nil
}
