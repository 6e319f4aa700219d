package overlay

import (
	"cmp"
	"crypto/tls"
	"math"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// kubeletReview checks a KubeletConfiguration. flags are kubelet's, which win over its fields.
type kubeletReview struct {
	review
	doc, flags *tree.Node
}

func (r kubeletReview) all() {
	if r.doc == nil {
		return
	}
	r.shared(r.doc)
	r.numbers()
	r.choices()
	r.gatedFields()
	r.images()
	r.shutdown()
	r.logs()
	r.taints()
	r.ciphers()
	r.keyAlgorithms()
	r.clusterDNS()
	r.enforcement()
	r.reserves()
	r.evictions()
}

// given reports whether a setting comes from its field or from its flag.
func (r kubeletReview) given(field, flag string) bool {
	return !r.doc.Get(field).Absent() || flagValues(r.flags, flag) != nil
}

func (r kubeletReview) numbers() {
	r.between(r.doc, "nodeLeaseDurationSeconds eventBurst eventRecordQPS kubeAPIBurst kubeAPIQPS maxOpenFiles maxPods podsPerCore "+
		"registryBurst registryPullQPS", 0, unbounded)
	r.between(r.doc, "port healthzPort readOnlyPort", 0, math.MaxUint16)
	r.between(r.doc, "iptablesDropBit iptablesMasqueradeBit", 0, 31)
	r.between(r.doc, "nodeStatusMaxImages", -1, unbounded)
	if n := r.doc.Get("memoryThrottlingFactor"); number(n, 1) <= 0 || number(n, 1) > 1 {
		r.Fault(n, "must be above 0, and at most 1")
	}
	const idBlock = 65536
	if n := at(r.doc, "userNamespaces.idsPerPod"); n != nil {
		if ids := number(n, idBlock); ids < idBlock || ids > math.MaxUint32 || math.Mod(ids, idBlock) != 0 {
			r.Fault(n, "must be a multiple of %d, below 4294967296", idBlock)
		}
	}
	r.period(r.doc.Get("cpuCFSQuotaPeriod"), time.Millisecond, time.Second)
	r.period(at(r.doc, "crashLoopBackOff.maxContainerRestartPeriod"), time.Second, 5*time.Minute)
}

func (r kubeletReview) period(n *tree.Node, low, high time.Duration) {
	if d := duration(n, 0); n != nil && (d < low || d > high) {
		r.Fault(n, "must be from %s to %s", low, high)
	}
}

func (r kubeletReview) choices() {
	for _, field := range [][]string{
		{"authorization.mode", "Webhook", "AlwaysAllow"},
		{"configMapAndSecretChangeDetectionStrategy", "Get", "Cache", "Watch"},
		{"cpuManagerPolicy", "none", "static"},
		{"hairpinMode", "promiscuous-bridge", "hairpin-veth", "none"},
		{"imagePullCredentialsVerificationPolicy", "NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify"},
		{"memoryManagerPolicy", "None", "Static"},
		{"tlsMinVersion", "VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"},
		{"topologyManagerPolicy", "none", "best-effort", "restricted", "single-numa-node"},
		{"topologyManagerScope", "container", "pod"},
	} {
		r.oneOf(at(r.doc, field[0]), field[1:]...)
	}
	swap := []string{"NoSwap", "LimitedSwap"}
	if r.gates.state("WorkloadControlledSwap") != unknownGate {
		swap = append(swap, "WorkloadControlledSwap")
	}
	r.oneOf(at(r.doc, "memorySwap.swapBehavior"), swap...)
	if n := r.doc.Get("runOnce"); n.Value() == "true" {
		r.Fault(n, "kubelet no longer has this mode; remove it")
	}
	if n := r.doc.Get("systemCgroups"); !n.Absent() && !r.given("cgroupRoot", "cgroup-root") {
		r.Fault(n, "needs cgroupRoot")
	}
}

// off reports whether kubelet has a gate, and is sure to run with it off.
func (r kubeletReview) off(gate string) bool {
	state, table := r.gates.state(gate), r.doc.Get("featureGates")
	switch {
	case state == unknownGate, flagValues(r.flags, "feature-gates") != nil:
		return false
	case table.Get(gate) != nil:
		return table.Get(gate).Value() == "false"
	}
	return state != onByDefault && state != lockedOn && table.Get("AllAlpha") == nil && table.Get("AllBeta") == nil
}

func (r kubeletReview) gatedFields() {
	needs := func(gate string, n *tree.Node) {
		if !n.Zero() && r.off(gate) {
			r.Fault(n, "needs %s: true in featureGates", gate)
		}
	}
	for _, pair := range [][2]string{
		{"DefaultPodSysctls", "defaultPodSysctls"},
		{"GracefulNodeShutdown", "shutdownGracePeriod"},
		{"GracefulNodeShutdown", "shutdownGracePeriodCriticalPods"},
		{"GracefulNodeShutdownBasedOnPodPriority", "shutdownGracePeriodByPodPriority"},
		{"ImageMaximumGCAge", "imageMaximumGCAge"},
		{"KubeletCrashLoopBackOffMax", "crashLoopBackOff"},
		{"KubeletEnsureSecretPulledImages", "imagePullCredentialsVerificationPolicy"},
		{"KubeletEnsureSecretPulledImages", "preloadedImagesVerificationAllowlist"},
		{"NodeLogQuery", "enableSystemLogQuery"},
		{"NodeSwap", "memorySwap"},
		{"RotateKubeletServerCertificate", "serverTLSBootstrap"},
	} {
		needs(pair[0], r.doc.Get(pair[1]))
	}
	if n := r.doc.Get("cpuCFSQuotaPeriod"); duration(n, 0) != 100*time.Millisecond {
		needs("CustomCPUCFSQuotaPeriod", n)
	}
	if n := r.doc.Get("memoryThrottlingFactor"); r.Minor >= 37 && number(n, 0.9) != 0.9 {
		needs("MemoryQoS", n)
	}
}

func (r kubeletReview) images() {
	r.between(r.doc, "imageGCHighThresholdPercent imageGCLowThresholdPercent", 0, 100)
	low, high := r.doc.Get("imageGCLowThresholdPercent"), r.doc.Get("imageGCHighThresholdPercent")
	byFlag := flagValues(r.flags, "image-gc-low-threshold") != nil || flagValues(r.flags, "image-gc-high-threshold") != nil
	if number(low, 80) >= number(high, 85) && !byFlag {
		r.Fault(cmp.Or(low, high), "imageGCLowThresholdPercent (%.0f) must be below imageGCHighThresholdPercent (%.0f)", number(low, 80), number(high, 85))
	}
	r.notNegative(r.doc, "imageMinimumGCAge imageMaximumGCAge")
	oldest, youngest := duration(r.doc.Get("imageMaximumGCAge"), 0), duration(r.doc.Get("imageMinimumGCAge"), 2*time.Minute)
	if oldest > 0 && oldest <= youngest {
		r.Fault(r.doc.Get("imageMaximumGCAge"), "must be longer than imageMinimumGCAge (%s)", youngest)
	}
	r.between(r.doc, "maxParallelImagePulls", 1, unbounded)
	if n := r.doc.Get("maxParallelImagePulls"); number(n, 1) > 1 && r.doc.Get("serializeImagePulls").Value() == "true" {
		r.Fault(n, "needs serializeImagePulls: false")
	}
	const allowlisted = "NeverVerifyAllowlistedImages"
	if n := r.doc.Get("preloadedImagesVerificationAllowlist"); !n.Zero() && r.doc.Get("imagePullCredentialsVerificationPolicy").Value() != allowlisted {
		r.Fault(n, "needs imagePullCredentialsVerificationPolicy: %s", allowlisted)
	}
}

func (r kubeletReview) shutdown() {
	whole, critical := r.doc.Get("shutdownGracePeriod"), r.doc.Get("shutdownGracePeriodCriticalPods")
	for _, n := range []*tree.Node{whole, critical} {
		if duration(n, time.Second) < time.Second {
			r.Fault(n, "must be 0s, or at least 1s")
		}
	}
	if duration(critical, 0) > max(duration(whole, 0), 0) {
		r.Fault(critical, "is a part of shutdownGracePeriod (%s), and must not be longer", duration(whole, 0))
	}
	if n := r.doc.Get("shutdownGracePeriodByPodPriority"); len(n.Items()) > 0 && duration(whole, 0) > 0 {
		r.Fault(n, "cannot be set beside shutdownGracePeriod; keep one of them")
	}
}

func (r kubeletReview) logs() {
	r.between(r.doc, "containerLogMaxFiles", 2, unbounded)
	r.between(r.doc, "containerLogMaxWorkers", 1, unbounded)
	if n := r.doc.Get("containerLogMonitorInterval"); n != nil && duration(n, 0) < 3*time.Second {
		r.Fault(n, "must be at least 3s")
	}
	if n := r.doc.Get("containerLogMaxSize"); !n.Absent() && !isQuantity(n.Text) {
		r.Fault(n, "must be a size, such as 50Mi")
	}
	n := r.doc.Get("podLogsDir")
	if dir := n.Value(); dir != "" && (!path.IsAbs(dir) || path.Clean(dir) != dir || strings.ContainsFunc(dir, func(c rune) bool { return c > unicode.MaxASCII })) {
		r.Fault(n, "must be an absolute path in ASCII, with no slash at its end and no . or ..")
	}
	if n := r.doc.Get("enableSystemLogQuery"); n.Value() == "true" && r.doc.Get("enableSystemLogHandler").Value() == "false" {
		r.Fault(n, "needs enableSystemLogHandler: true")
	}
}

func (r kubeletReview) taints() {
	for _, taint := range r.doc.Get("registerWithTaints").Items() {
		if len(validation.IsQualifiedName(taint.Get("key").Value())) > 0 || len(validation.IsValidLabelValue(taint.Get("value").Value())) > 0 {
			r.Fault(taint, "a taint's key and value must be fit for a label")
		}
		r.oneOf(taint.Get("effect"), "NoSchedule", "PreferNoSchedule", "NoExecute")
	}
}

func (r kubeletReview) ciphers() {
	// Kubernetes also takes these two by the names that Go first gave them.
	known := []string{"TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305"}
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		known = append(known, suite.Name)
	}
	for _, n := range r.doc.Get("tlsCipherSuites").Items() {
		if !slices.Contains(known, n.Text) {
			r.Fault(n, "is no cipher suite that kubelet knows; write it as TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 is written")
		}
	}
}

// clusterDNS warns of a list that would leave pods without the cluster's names. A link-local address is a cache on the node.
func (r kubeletReview) clusterDNS() {
	if len(r.ServiceRanges) == 0 {
		return
	}
	subnet := r.ServiceRanges[0]
	coreDNS := subnet.Addr()
	for range 10 {
		coreDNS = coreDNS.Next()
	}
	for _, n := range r.doc.Get("clusterDNS").Items() {
		switch ip, err := netip.ParseAddr(n.Value()); {
		case err != nil:
			r.Fault(n, "must be an IP address")
		case ip == coreDNS || ip.IsLinkLocalUnicast():
		case slices.ContainsFunc(r.ServiceRanges, func(p netip.Prefix) bool { return p.Contains(ip) }):
			r.Warn(n, "pods will ask %s for names, but CoreDNS is at %s; remove clusterDNS unless a Service of yours has that address", ip, coreDNS)
		default:
			r.Warn(n, "%s lies outside the Service subnet %s, where CoreDNS is at %s; remove clusterDNS unless a server of yours answers there", ip, subnet, coreDNS)
		}
	}
}
