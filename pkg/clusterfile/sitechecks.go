package clusterfile

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

var (
	hostFile     = regexp.MustCompile(`^/[\w./@+-]{1,200}$`)
	fileMode     = regexp.MustCompile(`^0?[0-7]{3}$`)
	chartVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$`)
)

// siteCheck is textCheck for the fields of registries, add-ons and hooks.
func (d *decoder) siteCheck(name, s string) (string, error) {
	switch name {
	case "login":
		return require(!strings.ContainsAny(s, ": ") && s[0] != '#', s, "a user name; it cannot hold a colon or a space, or start with #")
	case "release":
		if len(s) > 53 {
			return require(false, s, "a name of up to 53 characters")
		}
		return checkClusterName(s)
	case "publicBase":
		return publicURL(strings.TrimRight(s, "/"), "http", "https")
	case "repository":
		if strings.Count(strings.TrimRight(s, "/"), "/") < 3 {
			return "", errors.New("must be the repository's URL followed by the chart's name, such as https://charts.example.com/app")
		}
		return publicURL(strings.TrimRight(s, "/"), "http", "https")
	case "source", "chart":
		if !strings.Contains(s, "://") {
			return d.absolute(s)
		}
		if name == "chart" {
			return publicURL(s, "http", "https", "oci")
		}
		return publicURL(s, "http", "https")
	case "chartVersion":
		return require(chartVersion.MatchString(s), s, "an exact version, such as 1.2.3")
	case "mode":
		return require(fileMode.MatchString(s), s, "a mode in octal, such as 0644")
	case "hostFile":
		if slices.ContainsFunc([]string{"/etc/installer", "/run/installer", "/proc", "/sys", "/dev"}, func(dir string) bool { return within(s, dir) }) {
			return "", fmt.Errorf("%s is the installer's or the kernel's; choose another place", tree.Clip(s))
		}
		return require(hostFile.MatchString(s) && path.Clean(s) == s, s, `a file's absolute path, of letters, digits and . _ - + @ / without ".."`)
	}
	return s, nil
}

// publicURL is for URLs that plans show and masters store.
func publicURL(s string, schemes ...string) (string, error) {
	u, err := parseURL(s, schemes...)
	if err == nil && u.User != nil {
		return "", errors.New("cannot hold a login; give one in registry.external for hosts, or in artifacts.mirrors for downloads")
	}
	return s, err
}

// records decodes a list of maps, and checks each while its place in the file is at hand.
func (d *decoder) records(n *tree.Node, f field) {
	if !n.Is(tree.List) {
		d.Fault(n, `must be a list; start each entry with "- "`)
		return
	}
	lines := map[string]int{}
	for _, item := range n.Kids {
		if d.Full() {
			return
		}
		entry, faults := reflect.New(f.value.Type().Elem()), len(d.Faults)
		d.object(item, entry.Elem())
		if len(d.Faults) > faults {
			continue
		}
		for _, own := range fieldsOf(entry.Elem()) {
			if own.tag.Get("required") != "" && own.value.IsZero() {
				d.Fault(item, "lacks %s; add it", own.name)
			}
		}
		if len(d.Faults) > faults {
			continue
		}
		key := d.checkRecord(item, entry.Interface())
		if line, twice := lines[key]; twice {
			d.Fault(item, "%s is also on line %d; keep one of them", key, line)
		}
		lines[key] = item.Line
		f.value.Set(reflect.Append(f.value, entry.Elem()))
	}
}

// checkRecord returns what must be unique within the list.
func (d *decoder) checkRecord(n *tree.Node, record any) (key string) {
	refuse := func(wrong bool, message string) {
		if wrong {
			d.Fault(n, "%s", message)
		}
	}
	switch r := record.(type) {
	case *RegistryMirror:
		return r.Registry
	case *ExternalRegistry:
		refuse((r.Username == "") != r.Password.IsZero(), "a login needs both username and password")
		refuse(r.PlainHTTP && r.CA != "", "plainHTTP has no use for a ca; remove one of them")
		return r.Address
	case *Addon:
		sources := slices.DeleteFunc([]string{r.Manifest, r.Chart, r.Repository}, func(s string) bool { return s == "" })
		versioned := r.Repository != "" || strings.HasPrefix(r.Chart, "oci://")
		refuse(len(sources) != 1, "needs exactly one of manifest, chart and repository")
		refuse(versioned && r.Version == "", "lacks version; name the chart's exact version")
		refuse(!versioned && r.Version != "", "version goes only with repository or an oci:// chart; remove it")
		refuse(r.Manifest != "" && r.Values != nil, "values go only with a chart; remove them")
		return r.Name
	case *Hook:
		refuse(r.Script == "" && r.Files == nil, "does nothing; give it a script or files")
		refuse(r.When == AfterRemove && r.Files != nil, "cannot place files after-remove, since nothing would remove them; write them from the script")
		return r.Name
	case *Pool:
		d.checkTaints(n, r.Taints)
		return r.Name
	case *HookFile:
		return r.Target
	}
	return ""
}

func (d *decoder) checkSite() {
	s := &d.cluster.Spec
	local, at := s.Registry.Local, d.place("spec.registry.local")
	if len(d.Faults) > 0 {
		return // An entry that had a fault is missing, and would cause more.
	}
	if !local.Enabled && (local.Username != "" || local.Images != nil) {
		d.Fault(at, "is not enabled; add enabled: true, or remove its other fields")
	}
	if (local.Username == "") != local.Password.IsZero() {
		d.Fault(at, "a login needs both username and password")
	}
	// Logins alone can be given to kubelet.
	needsContainerd := func(e ExternalRegistry) bool { return e.CA != "" || e.PlainHTTP || e.Username == "" }
	if s.Containerd.Existing && (local.Enabled || s.Registry.Mirrors != nil || slices.ContainsFunc(s.Registry.External, needsContainerd)) {
		d.Fault(d.place("spec.registry"), "cannot be applied, since containerd.existing leaves containerd's files alone; keep only logins in external, and set the rest in the hosts' own containerd")
	}
	logsIn := func(e ExternalRegistry) bool { return e.Username != "" }
	if strings.HasPrefix(s.Versions.Containerd, "2.0.") && slices.ContainsFunc(s.Registry.External, logsIn) {
		d.Warn(d.place("spec.versions.containerd"), "containerd 2.0 gives no login to a token service, such as Docker Hub's; use 2.1.0 or later")
	}
	switch network := slices.IndexFunc(s.Addons, func(a Addon) bool { return a.PodNetwork }); {
	case network >= 0 && s.Network.CNI != NoCNI:
		d.Fault(d.place("spec.addons"), "%s is a pod network, and so is %s; set network.cni: none", s.Addons[network].Name, s.Network.CNI)
	case network < 0 && s.Network.CNI == NoCNI && s.Addons != nil:
		d.Warn(d.place("spec.addons"), "network.cni is none and no add-on has podNetwork: true, so nothing waits for nodes to be Ready")
	}
	if s.Network.ProxyMode == NoProxy && s.Network.CNI != NoCNI {
		d.Fault(d.place("spec.network.proxyMode"), "without kube-proxy the pod network must route Services, which %s does not; set network.cni: none", s.Network.CNI)
	}
	if s.Network.ProxyMode == NoProxy && d.overlays.Documents()["KubeProxyConfiguration"] != "" {
		d.Fault(d.place("spec.network.proxyMode"), "is none, so the KubeProxyConfiguration cannot be applied; remove that document")
	}
}
