package adopt

import (
	"net/netip"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/render"
)

const pkiDir = render.Kubernetes + "pki"

// stock holds the flags that kubeadm gives a program when its settings name none, from 1.33 to 1.38.
type stock struct {
	// fixed are those on which the installer relies, and usual those that extraArgs may change.
	fixed, usual map[string]string
	// passing come and go with kubeadm's releases and settings.
	passing map[string]string
}

// pairs reads NAME=VALUE, with spaces between.
func pairs(text string) map[string]string {
	all := map[string]string{}
	for pair := range strings.FieldsSeq(strings.ReplaceAll(text, "PKI/", pkiDir+"/")) {
		name, value, _ := strings.Cut(pair, "=")
		all[name] = value
	}
	return all
}

func loopback(like netip.Addr) netip.Addr {
	if like.Is6() {
		return netip.IPv6Loopback()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

func at(ip netip.Addr, port uint16) string { return "://" + netip.AddrPortFrom(ip, port).String() }

func stockOf(program render.Program, ip netip.Addr, cluster string, network clusterfile.Network) stock {
	login := func(name string) string {
		return " kubeconfig=" + name + " authentication-kubeconfig=" + name + " authorization-kubeconfig=" + name
	}
	switch program {
	case render.Etcd:
		return stock{
			fixed: pairs(`cert-file=PKI/etcd/server.crt key-file=PKI/etcd/server.key trusted-ca-file=PKI/etcd/ca.crt
				peer-cert-file=PKI/etcd/peer.crt peer-key-file=PKI/etcd/peer.key peer-trusted-ca-file=PKI/etcd/ca.crt` +
				" advertise-client-urls=https" + at(ip, 2379) + " listen-client-urls=https" + at(loopback(ip), 2379) + ",https" + at(ip, 2379) +
				" listen-peer-urls=https" + at(ip, 2380)),
			usual: pairs("client-cert-auth=true peer-client-cert-auth=true listen-metrics-urls=http" + at(loopback(ip), 2381)),
			passing: pairs(`snapshot-count=10000 experimental-initial-corrupt-check=true feature-gates=InitialCorruptCheck=true
				experimental-watch-progress-notify-interval=5s watch-progress-notify-interval=5s`),
		}
	case render.APIServer:
		return stock{
			fixed: pairs(`secure-port=6443 client-ca-file=PKI/ca.crt tls-cert-file=PKI/apiserver.crt tls-private-key-file=PKI/apiserver.key
				kubelet-client-certificate=PKI/apiserver-kubelet-client.crt kubelet-client-key=PKI/apiserver-kubelet-client.key
				proxy-client-cert-file=PKI/front-proxy-client.crt proxy-client-key-file=PKI/front-proxy-client.key
				requestheader-client-ca-file=PKI/front-proxy-ca.crt service-account-key-file=PKI/sa.pub service-account-signing-key-file=PKI/sa.key` +
				" advertise-address=" + ip.String() + " service-cluster-ip-range=" + network.ServiceSubnet.String()),
			usual: pairs(`allow-privileged=true enable-admission-plugins=NodeRestriction enable-bootstrap-token-auth=true
				kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname requestheader-allowed-names=front-proxy-client
				requestheader-extra-headers-prefix=X-Remote-Extra- requestheader-group-headers=X-Remote-Group
				requestheader-username-headers=X-Remote-User service-account-issuer=https://kubernetes.default.svc.` + network.DNSDomain),
			passing: pairs("authorization-mode=Node,RBAC"),
		}
	case render.ControllerManager:
		return stock{
			fixed: pairs(`cluster-signing-cert-file=PKI/ca.crt cluster-signing-key-file=PKI/ca.key service-account-private-key-file=PKI/sa.key` +
				login(render.Kubernetes+"controller-manager.conf")),
			usual: pairs(`bind-address=127.0.0.1 leader-elect=true client-ca-file=PKI/ca.crt root-ca-file=PKI/ca.crt allocate-node-cidrs=true
				requestheader-client-ca-file=PKI/front-proxy-ca.crt controllers=*,bootstrapsigner,tokencleaner use-service-account-credentials=true`),
			passing: pairs("cluster-name=" + cluster + " cluster-cidr=" + network.PodSubnet.String() + " service-cluster-ip-range=" + network.ServiceSubnet.String()),
		}
	}
	return stock{usual: pairs("bind-address=127.0.0.1 leader-elect=true"), passing: pairs(login(render.Kubernetes + "scheduler.conf"))}
}
