package controlplane

import (
	"cmp"
	"encoding/base64"
	"reflect"
	"slices"
	"strings"
	"time"

	kubescheduler "k8s.io/kube-scheduler/config/v1"

	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// schedulerShape is upstream's, but for the fields that decode themselves and those that 1.38 adds.
type schedulerShape struct {
	kubescheduler.KubeSchedulerConfiguration
	PercentageOfPlacementsToScore int32 `json:"percentageOfPlacementsToScore"`
	Profiles                      []struct {
		kubescheduler.KubeSchedulerProfile
		PercentageOfPlacementsToScore int32 `json:"percentageOfPlacementsToScore"`
		Plugins                       struct {
			kubescheduler.Plugins
			PlacementFeasible kubescheduler.PluginSet `json:"placementFeasible"`
		} `json:"plugins"`
		PluginConfig []struct {
			Name string         `json:"name"`
			Args overlay.Opaque `json:"args"`
		} `json:"pluginConfig"`
	} `json:"profiles"`
	Extenders []struct {
		kubescheduler.Extender
		TLSConfig struct {
			kubescheduler.ExtenderTLSConfig
			CertData string `json:"certData"`
			KeyData  string `json:"keyData"`
			CAData   string `json:"caData"`
		} `json:"tlsConfig"`
	} `json:"extenders"`
}

func pluginArguments() map[string]reflect.Type {
	return map[string]reflect.Type{
		"DefaultPreemption":               reflect.TypeFor[kubescheduler.DefaultPreemptionArgs](),
		"DynamicResources":                reflect.TypeFor[kubescheduler.DynamicResourcesArgs](),
		"InterPodAffinity":                reflect.TypeFor[kubescheduler.InterPodAffinityArgs](),
		"NodeAffinity":                    reflect.TypeFor[kubescheduler.NodeAffinityArgs](),
		"NodeResourcesBalancedAllocation": reflect.TypeFor[kubescheduler.NodeResourcesBalancedAllocationArgs](),
		"NodeResourcesFit":                reflect.TypeFor[kubescheduler.NodeResourcesFitArgs](),
		"PodTopologySpread":               reflect.TypeFor[kubescheduler.PodTopologySpreadArgs](),
		"VolumeBinding":                   reflect.TypeFor[kubescheduler.VolumeBindingArgs](),
	}
}

func (c checker) scheduler(doc *tree.Node) {
	s := scheduling{c}
	for _, flag := range c.flags(scheduler, "kubeconfig kube-api-* profiling contention-profiling") {
		c.Warn(flag, "the scheduler ignores this flag beside a KubeSchedulerConfiguration; say it in that document")
	}
	c.positive(doc.Get("parallelism"))
	c.absolute(doc.Get("clientConnection", "kubeconfig"))
	s.percentages(doc)
	s.election(doc.Get("leaderElection"))
	s.extenders(doc.Get("extenders").Items())
	initial, most := doc.Get("podInitialBackoffSeconds"), doc.Get("podMaxBackoffSeconds")
	c.positive(initial)
	c.positive(most)
	if cmp.Or(number(initial), 1) > cmp.Or(number(most), 10) {
		c.Fault(cmp.Or(most, initial), "podInitialBackoffSeconds, by default 1, must not be more than podMaxBackoffSeconds, by default 10")
	}
	profiles := doc.Get("profiles").Items()
	names := each(profiles, "schedulerName")
	c.distinct(names)
	for _, profile := range profiles {
		if len(profiles) > 1 {
			c.require(profile, "schedulerName")
		}
		s.profile(profile)
	}
	// A profile that is alone and has no name is the default.
	if len(names) > 0 && !slices.Contains(names, nil) && !slices.Contains(texts(names), "default-scheduler") {
		c.Fault(doc.Get("profiles"), "would leave CoreDNS and the other system pods with no scheduler; add {schedulerName: default-scheduler}")
	}
}

// scheduling has the rules for the parts of the scheduler's document.
type scheduling struct{ checker }

func (c scheduling) percentages(n *tree.Node) {
	c.between(n.Get("percentageOfNodesToScore"), 0, 100)
	c.between(n.Get("percentageOfPlacementsToScore"), 0, 100)
}

func (c scheduling) election(election *tree.Node) {
	if elects, given := election.Get("leaderElect").Bool(); given && !elects && c.flags(scheduler, "leader-elect") == nil {
		c.Warn(election.Get("leaderElect"), "has no effect, since kubeadm's flag leader-elect wins; remove it")
	}
	c.oneOf(election.Get("resourceLock"), "leases")
	lease, deadline := election.Get("leaseDuration"), election.Get("renewDeadline")
	if cmp.Or(duration(lease), 15*time.Second) <= cmp.Or(duration(deadline), 10*time.Second) {
		c.Fault(cmp.Or(lease, deadline), "leaseDuration, by default 15s, must be longer than renewDeadline, by default 10s")
	}
}

func (c scheduling) profile(profile *tree.Node) {
	c.percentages(profile)
	for _, point := range place(profile, "plugins").Kids {
		enabled := point.Get("enabled").Items()
		c.distinct(each(enabled, "name"))
		for _, plugin := range slices.Concat(enabled, point.Get("disabled").Items()) {
			c.pluginName(c.require(plugin, "name"))
		}
	}
	configs := profile.Get("pluginConfig").Items()
	c.distinct(each(configs, "name"))
	for _, config := range configs {
		name, args := c.require(config, "name"), config.Get("args")
		c.pluginName(name)
		if shape := pluginArguments()[name.Value()]; shape != nil && args != nil && c.conforms(args, shape) {
			c.oneOf(args.Get("scoringStrategy", "type"), "LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
			c.oneOf(args.Get("defaultingType"), "System", "List")
		}
	}
}

// pluginName finds slips only, since each minor has other plugins. The scheduler ignores a misspelt one that is disabled or configured.
func (c scheduling) pluginName(name *tree.Node) {
	known := strings.Fields(`DefaultBinder DefaultPreemption DynamicResources ImageLocality InterPodAffinity NodeAffinity NodeName NodePorts
		NodeResourcesBalancedAllocation NodeResourcesFit NodeUnschedulable NodeVolumeLimits PodTopologySpread PrioritySort
		SchedulingGates TaintToleration VolumeBinding VolumeRestrictions VolumeZone`)
	if near := misspelt(name, known); near != "" {
		c.Fault(name, "no plugin has this name; did you mean %q?", near)
	}
}

func (c scheduling) extenders(extenders []*tree.Node) {
	binds := false
	for _, extender := range extenders {
		c.require(extender, "urlPrefix")
		if !extender.Get("prioritizeVerb").Absent() {
			c.positive(c.require(extender, "weight"))
		}
		if binds {
			c.forbid(extender.Get("bindVerb"), "only one extender may bind")
		}
		binds = binds || !extender.Get("bindVerb").Absent()
		for _, part := range []string{"ca", "cert", "key"} {
			c.absolute(extender.Get("tlsConfig", part+"File"))
			data := extender.Get("tlsConfig", part+"Data")
			if _, err := base64.StdEncoding.DecodeString(data.Value()); err != nil {
				c.Fault(data, "must be base64")
			}
		}
	}
}
