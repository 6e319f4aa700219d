package preflight

import (
	"fmt"
	"strings"
)

// judgeLiveSysctls judges the settings that are in force and that the installer does not change.
func judgeLiveSysctls(_ *survey, h *subject) (findings []Finding) {
	settings := h.facts.settings
	// sysctl takes a key with slashes too, and only so can it name an interface that has a dot.
	set := func(key, value string) string {
		return fmt.Sprintf("run sysctl -w %s=%s, and correct the file that set it", key, value)
	}
	// Turning ip_forward on turns these on too, but only if it was off.
	for _, device := range []string{"default", h.Interface} {
		if key := "net/ipv4/conf/" + device + "/forwarding"; settings["net/ipv4/ip_forward"] == "1" && settings[key] == "0" {
			findings = append(findings, fail(key+" is 0 although ip_forward is 1, which cuts pods off", set(key, "1"))...)
		}
	}
	for kind := range strings.FieldsSeq("net mnt pid ipc uts") {
		if key := "user/max_" + kind + "_namespaces"; settings[key] == "0" {
			findings = append(findings, fail(key+" is 0, so no pod can start", set(key, "65536"))...)
		}
	}
	// The higher value counts, and 2 is loose. The strict filter is harmless where routes are symmetric, as flannel's are.
	key := "net/ipv4/conf/" + h.Interface + "/rp_filter"
	if max(count(settings[key]), count(settings["net/ipv4/conf/all/rp_filter"])) != 1 {
		return findings
	}
	for _, route := range h.facts.peerRoutes {
		if route.device != h.Interface {
			return append(findings, warn(fmt.Sprintf("rp_filter is strict, and the route to %s leaves by %s, so what that host sends to %s is dropped",
				route.prefix.Addr(), route.device, h.Interface), "route the other hosts through "+h.Interface+", or "+set(key, "2"))...)
		}
	}
	return findings
}
