package chaos

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// inspector judges a cluster by what it does. It shares no code with the installer, and needs neither SSH nor a kubeconfig.
type inspector struct {
	*site
	token string
}

const (
	probePods = "/api/v1/namespaces/chaos/pods"
	// settleLimit is the time that a cluster gets to pass, which covers new pods and kube-proxy's delay.
	settleLimit = time.Minute
)

func (i inspector) apiServer(h Host) endpoint {
	return i.endpoint(h, "https", h.port(6443)).as(i.token)
}

func (i inspector) virtualIP(worker Host) endpoint {
	return i.endpoint(worker, "https", netip.MustParseAddrPort("198.19.255.254:6443")).as(i.token)
}

// etcdHealth answers only after a linearizable read.
func (s *site) etcdHealth(h Host) endpoint { return s.endpoint(h, "http", loopback(2381)) }

// nodes asks any API server that answers.
func (i inspector) nodes(ctx context.Context) (nodes []object, via endpoint, err error) {
	for _, h := range allHosts() {
		nodes, failure := i.apiServer(h).list(ctx, "/api/v1/nodes")
		if failure == nil {
			return nodes, i.apiServer(h), nil
		}
		err = errors.Join(err, failure)
	}
	return nil, via, fmt.Errorf("no API server lists the nodes: %w", err)
}

type etcdMember struct {
	ID, Name  string
	IsLearner bool
}

// members uses whichever client certificate is whole.
func (i inspector) members(ctx context.Context, master Host) ([]etcdMember, error) {
	err := errors.New("it has no certificate for etcd")
	for _, name := range []string{"etcd/healthcheck-client", "apiserver-etcd-client", "etcd/peer"} {
		path := i.file(master, "/etc/kubernetes/pki/"+name)
		pair, unusable := tls.LoadX509KeyPair(path+".crt", path+".key")
		if unusable != nil {
			continue
		}
		var list struct{ Members []etcdMember }
		list, err = decoded[struct{ Members []etcdMember }](
			i.endpoint(master, "https", loopback(2379), pair).call(ctx, http.MethodPost, "/v3/cluster/member/list", `{"linearizable":true}`))
		if err == nil {
			return list.Members, nil
		}
	}
	return nil, fmt.Errorf("%s does not list etcd's members: %w", master, err)
}

// working fails unless the wanted nodes work. With all of them, DNS and a Service must work too.
func (i inspector) working(ctx context.Context, wanted func(Host) bool) error {
	var old []object
	renewed := false
	return settle(ctx, func() error {
		all, api, err := i.nodes(ctx)
		if err != nil {
			return err
		}
		nodes := slices.DeleteFunc(slices.Clone(all), func(n object) bool { return !wanted(n.host()) })
		for _, node := range nodes {
			if err := i.nodeWorks(ctx, node, all); err != nil {
				return fmt.Errorf("%s: %w", node.host(), err)
			}
		}
		// New pods prove the controller manager, the scheduler, kubelet, containerd and the CNI plugins.
		if !renewed {
			if old, err = api.list(ctx, probePods); err != nil {
				return err
			}
			if _, err := api.call(ctx, http.MethodDelete, probePods, ""); err != nil {
				return err
			}
			renewed = true
		}
		return i.newPodsTalk(ctx, api, nodes, old, len(nodes) == len(all))
	})
}

// hasNode fails unless the host's Node is there, or gone, as wanted.
func (i inspector) hasNode(ctx context.Context, h Host, wanted bool) error {
	nodes, _, err := i.nodes(ctx)
	if has := slices.ContainsFunc(nodes, func(n object) bool { return n.host() == h }); err == nil && has != wanted {
		return fmt.Errorf("whether %s has a Node is %t", h, has)
	}
	return err
}

func settle(ctx context.Context, check func() error) error {
	for began := time.Now(); ; sleep(ctx, time.Second) {
		if err := check(); err == nil || time.Since(began) > settleLimit || ctx.Err() != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (i inspector) nodeWorks(ctx context.Context, node object, all []object) error {
	if !node.ready() {
		return errors.New("the node is not Ready")
	}
	if !node.isMaster() {
		_, err := i.virtualIP(node.host()).get(ctx, "/readyz")
		return err
	}
	if _, err := i.etcdHealth(node.host()).get(ctx, "/health"); err != nil {
		return fmt.Errorf("etcd: %w", err)
	}
	members, err := i.members(ctx, node.host())
	if err != nil {
		return err
	}
	var voters, masters []Host
	for _, m := range members {
		if m.IsLearner {
			return fmt.Errorf("etcd has the learner %q", m.Name)
		}
		voters = append(voters, Host(m.Name))
	}
	for _, n := range all {
		if n.isMaster() {
			masters = append(masters, n.host())
		}
	}
	if !sameHosts(voters, masters) {
		return fmt.Errorf("etcd's members are %v, and the masters %v", voters, masters)
	}
	// A Secret goes through this API server's own encryption keys, and the registers came through the others'.
	api := i.apiServer(node.host())
	if _, err := api.call(ctx, http.MethodPut, secrets+"/scratch", secret("scratch", "", time.Now().String())); err != nil {
		return err
	}
	_, err = api.list(ctx, secrets)
	return err
}

func sameHosts(a, b []Host) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func (i inspector) newPodsTalk(ctx context.Context, api endpoint, nodes, old []object, whole bool) error {
	all, err := api.list(ctx, probePods)
	if err != nil {
		return err
	}
	var pods []object
	var targets []string
	for _, node := range nodes {
		found := slices.IndexFunc(all, func(p object) bool {
			isOld := slices.ContainsFunc(old, func(o object) bool { return o.Metadata.UID == p.Metadata.UID })
			return p.Spec.NodeName == node.host() && p.ready() && p.Metadata.DeletionTimestamp == "" && !isOld
		})
		if found < 0 {
			return fmt.Errorf("%s starts no new pod", node.host())
		}
		pods, targets = append(pods, all[found]), append(targets, all[found].Status.PodIP.String())
	}
	if whole {
		targets = append(targets, "probe.chaos.svc.cluster.local")
	}
	for _, pod := range pods {
		if _, err := api.get(ctx, probePods+"/"+pod.Metadata.Name+"/log"); err != nil {
			return fmt.Errorf("%s gives no pod's log: %w", pod.Spec.NodeName, err)
		}
		server := i.endpoint(pod.Spec.NodeName, "http", netip.AddrPortFrom(pod.Status.PodIP, 8080))
		for _, target := range targets {
			if answer, err := server.get(ctx, "/cgi-bin/fetch?"+target); strings.TrimSpace(string(answer)) != "hello" {
				return errors.Join(fmt.Errorf("a pod on %s does not reach %s: %q", pod.Spec.NodeName, target, answer), err)
			}
		}
	}
	return nil
}

// matches fails unless the cluster has this shape, judged by its Nodes and by the processes that run.
func (i inspector) matches(ctx context.Context, want Shape) error {
	return settle(ctx, func() error {
		nodes, _, err := i.nodes(ctx)
		if err != nil {
			return err
		}
		var masters, workers []Host
		for _, n := range nodes {
			if n.isMaster() {
				masters, err = append(masters, n.host()), errors.Join(err, i.masterMatches(ctx, n.host(), want))
			} else {
				workers = append(workers, n.host())
			}
			if n.Spec.Unschedulable || n.Status.NodeInfo.KubeletVersion != want.Version || n.Status.Capacity.Pods != strconv.Itoa(want.MaxPods) {
				return fmt.Errorf("%s has kubelet %s, room for %s pods, and cordon=%t", n.host(), n.Status.NodeInfo.KubeletVersion, n.Status.Capacity.Pods, n.Spec.Unschedulable)
			}
		}
		if !sameHosts(masters, want.Masters) || !sameHosts(workers, want.Workers) {
			return fmt.Errorf("the masters are %v, and the workers %v", masters, workers)
		}
		return err
	})
}

func (i inspector) masterMatches(ctx context.Context, h Host, want Shape) error {
	version, err := decoded[struct{ GitVersion string }](i.apiServer(h).get(ctx, "/version"))
	if err != nil || version.GitVersion != want.Version {
		return errors.Join(fmt.Errorf("%s has the API server %q", h, version.GitVersion), err)
	}
	running, err := i.sh(ctx, h, "pgrep -ax 'etcd|kube-apiserver'")
	for _, flag := range []string{fmt.Sprint("--audit-log-maxage=", want.AuditDays), fmt.Sprint("--snapshot-count=", want.SnapshotCount)} {
		if !slices.Contains(strings.Fields(running), flag) {
			return errors.Join(fmt.Errorf("nothing on %s runs with %s", h, flag), err)
		}
	}
	return nil
}
