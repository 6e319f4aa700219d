package render

import (
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
)

// What point_signer in lib.sh writes while a master has two CAs.
const (
	SignerPath      = Kubernetes + "pki/ca-signer.crt"
	ManagerManifest = Kubernetes + "manifests/kube-controller-manager.yaml"
)

// KeyPaths lists those of SharedSecrets that hold keys of this kind.
func KeyPaths(kind record.KeyKind) []string {
	if kind == record.EncryptionKey {
		return []string{EncryptionPath}
	}
	return lists.Map(pki.PathsOf(kind), func(name string) string { return Kubernetes + name })
}

// WorkerCA gives a worker's copies of the cluster's CA.
func WorkerCA(bundle []byte) []File {
	return []File{{VIPCAPath, 0o644, bundle}, {CAPath, 0o644, bundle}}
}

// KeyReaders lists the programs that must restart in order to take other keys of this kind.
func (ps Programs) KeyReaders(kind record.KeyKind) (readers []Program) {
	paths := KeyPaths(kind)
	if kind == record.CAs {
		paths = append(paths, MasterSecrets()...)
	}
	for _, path := range paths {
		readers = lists.Union(readers, ps.Readers(path))
	}
	return readers
}

// KeyRestarts adds the controller manager. A rotation takes its API server away several times within minutes, each time too briefly
// for it to lose its Lease, and it backs off for ever longer.
func (ps Programs) KeyRestarts(kind record.KeyKind) []Program {
	return lists.Union(ps.KeyReaders(kind), []Program{ControllerManager})
}

// OwnKeyFlags names the user's flags that lead a program away from the masters' files with keys of this kind.
func (ps Programs) OwnKeyFlags(kind record.KeyKind) (flags []string) {
	const pki = Kubernetes + "pki/"
	usual := map[record.KeyKind]map[string]string{
		record.CAs: {
			"client-ca-file": CAPath, "root-ca-file": CAPath, "requestheader-client-ca-file": pki + "front-proxy-ca.crt",
			"cluster-signing-cert-file": CAPath, "cluster-signing-key-file": pki + "ca.key",
			"tls-cert-file": pki + "apiserver.crt", "trusted-ca-file": pki + "etcd/ca.crt", "peer-trusted-ca-file": pki + "etcd/ca.crt",
		},
		record.TokenKey: {
			"service-account-key-file": pki + "sa.pub", "service-account-signing-key-file": pki + "sa.key",
			"service-account-private-key-file": pki + "sa.key", "service-account-signing-endpoint": "",
		},
		record.EncryptionKey: {"encryption-provider-config": EncryptionPath},
	}[kind]
	for program, settings := range ps.cluster.components {
		for flag, path := range usual {
			// The other programs' certificates for their metrics are nobody's concern here.
			concerned := program != Scheduler && (flag != "tls-cert-file" || program == APIServer)
			if value := settings.flag(flag); concerned && value != "" && value != path {
				flags = append(flags, string(program)+" --"+flag)
			}
		}
	}
	return lists.Union(flags)
}
