package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/installer/installer/runtime/internal/snapshot"
)

const (
	copySuffix      = "-nftables"
	generationLabel = "pod-template-generation"
)

// Fitting makes kube-proxy or flannel suit the nodes that carry the label of a trait. Each has one configuration for all its
// pods, so the nodes with nftables alone get a copy of the DaemonSet, which is made from the live one.
type Fitting struct {
	Client   *Client
	Workload Workload
}

// Copy names that copy.
func (f Fitting) Copy() Workload {
	return Workload{Namespace: f.Workload.Namespace, Name: f.Workload.Name + copySuffix}
}

// Do can run again until it returns nil. It says whether there is a copy, and leaves a cluster with no such node as it is.
func (f Fitting) Do(ctx context.Context) (copied bool, err error) {
	nodes, err := f.Client.Nodes().List(ctx)
	if err != nil {
		return false, err
	}
	sets := f.Client.typed.AppsV1().DaemonSets(f.Workload.Namespace)
	old, err := sets.Get(ctx, f.Copy().Name, metav1.GetOptions{})
	if unlessGone(err) != nil {
		return false, err
	} else if err != nil {
		old = nil
	}
	some := func(label string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(nodes)), func(n snapshot.Node) bool { return bears(n, label) })
	}
	copied = old != nil || some(snapshot.NFTablesLabel)
	if !copied && !some(snapshot.SELinuxLabel) {
		return false, nil
	}
	set, err := f.amend(ctx, nodes)
	if err != nil || !copied {
		return false, err
	}
	return true, f.storeCopy(ctx, set, old)
}

func bears(n snapshot.Node, label string) bool { _, has := n.Marks.Labels[label]; return has }

// amend changes the template in ways that mean nothing to other nodes, and so restarts no pod on those.
func (f Fitting) amend(ctx context.Context, nodes map[string]snapshot.Node) (*appsv1.DaemonSet, error) {
	sets, pods := f.Client.typed.AppsV1().DaemonSets(f.Workload.Namespace), f.Client.typed.CoreV1().Pods(f.Workload.Namespace)
	set, err := sets.Get(ctx, f.Workload.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	running, err := f.Client.podsOf(ctx, f.Workload, set)
	if err != nil {
		return nil, err
	}
	if fitted := fit(set.Spec.Template.Spec, corev1.NodeSelectorOpDoesNotExist); !equality.Semantic.DeepEqual(fitted, set.Spec.Template.Spec) {
		// The controller takes a pod for current if it has the template's hash, or its generation.
		generation := set.Annotations[appsv1.DeprecatedTemplateGeneration]
		number, _ := strconv.Atoi(generation) // Without one, the pods restart as for any change.
		patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: "%d"}}}`, generationLabel, number+1)
		for _, pod := range running {
			if pod.Labels[generationLabel] != generation {
				continue
			}
			if _, err := pods.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); unlessGone(err) != nil {
				return nil, err
			}
		}
		set.Spec.Template.Spec = fitted
		if _, err := sets.Update(ctx, set, metav1.UpdateOptions{}); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("daemonset/%s has only just changed", set.Name)
	}
	if set.Status.ObservedGeneration < set.Generation {
		return nil, fmt.Errorf("the controller has not seen the change of daemonset/%s", set.Name)
	}
	for _, pod := range running {
		switch node := nodes[pod.Spec.NodeName]; {
		case node.Silent:
		case bears(node, snapshot.NFTablesLabel):
			// As it starts, it would delete the rules of the copy's pod.
			return nil, fmt.Errorf("pod %s/%s has yet to leave %s", pod.Namespace, pod.Name, pod.Spec.NodeName)
		case bears(node, snapshot.SELinuxLabel) && isConfined(pod.Spec) && pod.DeletionTimestamp == nil:
			if err := pods.Delete(ctx, pod.Name, metav1.DeleteOptions{}); unlessGone(err) != nil {
				return nil, err
			}
		}
	}
	return set, nil
}

// isConfined says whether SELinux would keep the pod from its host's files and network settings.
func isConfined(spec corev1.PodSpec) bool {
	own := spec.Containers[0].SecurityContext
	privileged := own != nil && own.Privileged != nil && *own.Privileged
	return !privileged && (spec.SecurityContext == nil || spec.SecurityContext.SELinuxOptions == nil)
}

// fit gives a pod that SELinux lets do its work, for the nodes on which the label for nftables exists, or does not.
func fit(original corev1.PodSpec, label corev1.NodeSelectorOperator) corev1.PodSpec {
	spec := *original.DeepCopy()
	if isConfined(spec) {
		ensure(&spec.SecurityContext).SELinuxOptions = &corev1.SELinuxOptions{Type: "spc_t"}
	}
	required := ensure(&ensure(&ensure(&spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution)
	if len(required.NodeSelectorTerms) == 0 {
		required.NodeSelectorTerms = make([]corev1.NodeSelectorTerm, 1)
	}
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		others := slices.DeleteFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == snapshot.NFTablesLabel })
		term.MatchExpressions = append(others, corev1.NodeSelectorRequirement{Key: snapshot.NFTablesLabel, Operator: label})
	}
	return spec
}

func ensure[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

// copyOf keeps the pods' labels, so that whatever looks for kube-proxy or flannel finds them.
func copyOf(set *appsv1.DaemonSet) appsv1.DaemonSetSpec {
	spec := *set.Spec.DeepCopy()
	metav1.AddLabelToSelector(spec.Selector, snapshot.NFTablesLabel, "true")
	metav1.SetMetaDataLabel(&spec.Template.ObjectMeta, snapshot.NFTablesLabel, "true")
	spec.Template.Spec = fit(spec.Template.Spec, corev1.NodeSelectorOpExists)
	// Each update makes the original anew, for a moment with no affinity. This keeps its pods off the copy's nodes even then.
	originals := set.Spec.Selector.DeepCopy()
	originals.MatchExpressions = append(originals.MatchExpressions, metav1.LabelSelectorRequirement{Key: snapshot.NFTablesLabel, Operator: metav1.LabelSelectorOpDoesNotExist})
	apart := &ensure(&spec.Template.Spec.Affinity.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution
	*apart = append(*apart, corev1.PodAffinityTerm{LabelSelector: originals, TopologyKey: corev1.LabelHostname})
	for _, volume := range spec.Template.Spec.Volumes {
		if hasOwnConfig(volume) {
			volume.ConfigMap.Name += copySuffix
		}
	}
	return spec
}

func (f Fitting) storeCopy(ctx context.Context, set, old *appsv1.DaemonSet) (err error) {
	for _, volume := range set.Spec.Template.Spec.Volumes {
		if hasOwnConfig(volume) {
			if err := f.copyConfig(ctx, volume.ConfigMap.Name); err != nil {
				return err
			}
		}
	}
	sets := f.Client.typed.AppsV1().DaemonSets(set.Namespace)
	if old == nil {
		_, err = sets.Create(ctx, &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: f.Copy().Name, Labels: set.Labels}, Spec: copyOf(set)}, metav1.CreateOptions{})
		return err
	}
	old.Spec = copyOf(set)
	_, err = sets.Update(ctx, old, metav1.UpdateOptions{})
	return err
}

func (f Fitting) copyConfig(ctx context.Context, name string) error {
	configs := f.Client.typed.CoreV1().ConfigMaps(f.Workload.Namespace)
	original, err := configs.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name + copySuffix}}
	if config.Data, err = onNFTables(original.Data); err != nil {
		return fmt.Errorf("configmap/%s: %w", name, err)
	}
	if _, err = configs.Update(ctx, config, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
		_, err = configs.Create(ctx, config, metav1.CreateOptions{})
	}
	return err
}

// fields is a configuration of which only the top level is read.
type fields map[string]json.RawMessage

// onNFTables switches the files of kube-proxy and flannel to nftables.
func onNFTables(files map[string]string) (map[string]string, error) {
	switched := maps.Clone(files)
	for name, change := range map[string]func(fields){"config.conf": proxyOnNFTables, "net-conf.json": flannelOnNFTables} {
		if files[name] == "" {
			continue
		}
		config := fields{}
		if err := yaml.Unmarshal([]byte(files[name]), &config); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		change(config)
		text, err := json.Marshal(config)
		if err != nil {
			return nil, err
		}
		switched[name] = string(text)
	}
	return switched, nil
}

func flannelOnNFTables(config fields) { config["EnableNFTables"] = []byte("true") }

// proxyOnNFTables makes Services behave as they do on the other nodes, as far as this mode can.
func proxyOnNFTables(config fields) {
	if string(config["mode"]) == `"nftables"` {
		return
	}
	config["mode"] = []byte(`"nftables"`)
	if addresses := string(config["nodePortAddresses"]); addresses == "" || addresses == "null" || addresses == "[]" {
		config["nodePortAddresses"] = []byte(`["0.0.0.0/0","::/0"]`)
	}
	var shared struct {
		MasqueradeAll bool   `json:"masqueradeAll"`
		MasqueradeBit *int32 `json:"masqueradeBit,omitempty"`
	}
	if json.Unmarshal(config["iptables"], &shared) == nil && (shared.MasqueradeAll || shared.MasqueradeBit != nil) {
		config["nftables"], _ = json.Marshal(shared) // It holds a flag and a number.
	}
}

// podsOf lists a DaemonSet's own pods. Its selector also matches those of its copy.
func (c *Client) podsOf(ctx context.Context, w Workload, set *appsv1.DaemonSet) ([]corev1.Pod, error) {
	pods, err := c.selected(ctx, w, set.Spec.Selector)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, set) }), err
}
