package main

import (
	"fmt"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

func kubeconfig(name, server string) string {
	return fmt.Sprintf(`# A comment.
apiVersion: v1
kind: Config
current-context: %[1]s
clusters: [{name: %[1]s, cluster: {server: %[2]q}}]
users: [{name: %[1]s, user: {token: %[2]q}}]
contexts: [{name: %[1]s, context: {cluster: %[1]s, user: %[1]s}}]
`, name, server)
}

func TestMergingKeepsTheUsersEntriesAndRenewsOurs(t *testing.T) {
	sandbox(t)
	theirs := kubeconfig("prod", "https://theirs")
	write(t, "config", theirs)
	for _, server := range []string{"https://first", "https://second"} {
		if err := mergeKubeconfig("config", "installer-prod", "abc", []byte(kubeconfig("prod", server))); err != nil {
			t.Fatal(err)
		}
		c, err := clientcmd.LoadFromFile("config")
		if err != nil {
			t.Fatal(err)
		}
		if c.CurrentContext != "prod" || c.Clusters["prod"].Server != "https://theirs" || c.AuthInfos["prod"].Token != "https://theirs" ||
			c.Clusters["installer-prod"].Server != server || read(t, "config.before-installer-prod") != theirs {
			t.Errorf("got:\n%s", read(t, "config"))
		}
		if merged := mergedClusters("config"); len(merged) != 1 || merged["installer-prod"].ID != "abc" {
			t.Errorf("a later merge would see %v", merged)
		}
	}
}

func TestMergingIsRefusedOverTheUsersOwnEntryOrADamagedFile(t *testing.T) {
	sandbox(t)
	for _, theirs := range []string{kubeconfig("installer-prod", "https://theirs"), "users: [{name: installer-prod}]", "clusters: ["} {
		write(t, "config", theirs)
		err := mergeKubeconfig("config", "installer-prod", "abc", []byte(kubeconfig("prod", "https://ours")))
		if exitCode(err) != exitRefused || read(t, "config") != theirs {
			t.Errorf("got %v and:\n%s", err, read(t, "config"))
		}
	}
}
