package clusterfile

import (
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// The supported releases are 1.OldestMinor to 1.NewestMinor.
const (
	OldestMinor = 33
	NewestMinor = 38
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

var (
	versionForm  = regexp.MustCompile(`^[vV]?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?$`)
	durationForm = regexp.MustCompile(`^(?:(\d{1,3})y)?(?:(\d{1,6})d)?(.*)$`)
)

// DefaultVersion is the release that a new Clusterfile asks for.
func DefaultVersion() Version { return Version{1, 37, 3} }

// ParseVersion reads a supported release, with or without its v.
func ParseVersion(s string) (Version, error) {
	m := versionForm.FindStringSubmatch(strings.TrimSpace(s))
	if m == nil {
		return Version{}, fmt.Errorf("%q is not a Kubernetes release; write one like %s", tree.Clip(s), DefaultVersion())
	}
	v := Version{number(m[1]), number(m[2]), number(m[3])}
	if v.Major != 1 || v.Minor < OldestMinor || v.Minor > NewestMinor {
		return Version{}, fmt.Errorf("%s is not supported; choose a Kubernetes release from v1.%d to v1.%d", m[0], OldestMinor, NewestMinor)
	}
	if m[3] == "" {
		// The newest patches that the lab can build.
		v.Patch = map[int]int{33: 13, 34: 4, 35: 12, 36: 8, 37: 3}[v.Minor]
		return Version{}, fmt.Errorf("%s has no patch number; name the exact release, such as %s", m[0], v)
	}
	return v, nil
}

// number reads digits that a pattern has matched; none is 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// String writes v1.34.3.
func (v Version) String() string { return fmt.Sprintf("v%d.%d.%d", v.Major, v.Minor, v.Patch) }

// MarshalText is String.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText is ParseVersion.
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v, err = ParseVersion(string(text))
	return err
}

// String writes key=value:Effect, or key:Effect.
func (t Taint) String() string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect
	}
	return t.Key + "=" + t.Value + ":" + t.Effect
}

// MarshalText is String.
func (t Taint) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads and checks key=value:Effect or key:Effect.
func (t *Taint) UnmarshalText(text []byte) error {
	pair, effect, ok := strings.Cut(string(text), ":")
	if !ok {
		return fmt.Errorf("%q has no effect; write key=value:NoSchedule or key:NoSchedule", tree.Clip(pair))
	}
	if effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}; !slices.Contains(effects, effect) {
		return fmt.Errorf("the effect %s", tree.OneOf(effect, effects))
	}
	key, value, _ := strings.Cut(pair, "=")
	if _, err := checkLabelKey(key); err != nil {
		return err
	}
	if _, err := checkLabelValue(value); err != nil {
		return err
	}
	*t = Taint{key, value, effect}
	return nil
}

// String writes the largest unit that is exact.
func (d Duration) String() string {
	switch t := time.Duration(d); {
	case t == 0:
		return "0s"
	case t%year == 0:
		return fmt.Sprintf("%dy", t/year)
	case t%day == 0:
		return fmt.Sprintf("%dd", t/day)
	case t%time.Hour == 0:
		return fmt.Sprintf("%dh", t/time.Hour)
	case t%time.Minute == 0:
		return fmt.Sprintf("%dm", t/time.Minute)
	default:
		return t.String()
	}
}

// MarshalText is String.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads years of 365 days, days and Go's units.
func (d *Duration) UnmarshalText(text []byte) error {
	wrong := fmt.Errorf("%q is not a duration of up to 290 years; write one like 90m, 365d or 10y", tree.Clip(string(text)))
	m := durationForm.FindStringSubmatch(string(text))
	if m == nil {
		return wrong
	}
	var rest time.Duration
	if m[3] != "" {
		var err error
		if rest, err = time.ParseDuration(m[3]); err != nil || rest < 0 {
			return wrong
		}
	}
	days := time.Duration(number(m[1])*365 + number(m[2]))
	if days > (math.MaxInt64-rest)/day {
		return wrong
	}
	*d = Duration(days*day + rest)
	return nil
}

// String writes "a" or "a,b".
func (a Addresses) String() string { return joined(a) }

// MarshalText is String.
func (a Addresses) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads one address, or one of each family.
func (a *Addresses) UnmarshalText(text []byte) (err error) {
	*a, err = eachFamily(string(text), parseClusterIP, netip.Addr.Is4)
	return err
}

// String writes "a" or "a,b".
func (s Subnets) String() string { return joined(s) }

// MarshalText is String.
func (s Subnets) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads one subnet, or one of each family.
func (s *Subnets) UnmarshalText(text []byte) (err error) {
	*s, err = eachFamily(string(text), parseSubnet, func(p netip.Prefix) bool { return p.Addr().Is4() })
	return err
}

func joined[T fmt.Stringer](values []T) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = v.String()
	}
	return strings.Join(texts, ",")
}

func eachFamily[T fmt.Stringer](list string, parse func(string) (T, error), is4 func(T) bool) ([]T, error) {
	var values []T
	for word := range words(list) {
		v, err := parse(word)
		if err != nil {
			return nil, err
		}
		for _, other := range values {
			if is4(other) == is4(v) {
				return nil, fmt.Errorf("%s and %s are of one family; give at most one IPv4 and one IPv6", other, v)
			}
		}
		values = append(values, v)
	}
	if values == nil && list != "" {
		return nil, fmt.Errorf("%q holds no address", tree.Clip(list))
	}
	return values, nil
}

// parseClusterIP reads an address that other hosts can send to.
func parseClusterIP(s string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(s)
	if err != nil || ip.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address", tree.Clip(s))
	}
	ip = ip.Unmap()
	if !ip.IsGlobalUnicast() {
		return netip.Addr{}, fmt.Errorf("%s is a loopback, link-local, multicast or unspecified address; choose an ordinary one", ip)
	}
	return ip, nil
}

func parseSubnet(s string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(s)
	switch {
	case err != nil || p.Addr().Is4In6():
		return p, fmt.Errorf("%q is not a subnet; write one like 10.244.0.0/16", tree.Clip(s))
	case p != p.Masked():
		return p, fmt.Errorf("%s is not the start of its subnet; did you mean %s?", p, p.Masked())
	case !p.Addr().IsGlobalUnicast():
		return p, fmt.Errorf("%s is a loopback, link-local, multicast or unspecified range; choose a private one", p)
	}
	return p, nil
}
