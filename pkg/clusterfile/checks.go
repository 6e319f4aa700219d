package clusterfile

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/pelletier/go-toml/v2"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

var (
	userName      = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@\\$-]{0,127}$`)
	envName       = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	shellVariable = regexp.MustCompile(`^\$(\{\w+\}|[A-Z][A-Z_]+)$`)
	dirName       = regexp.MustCompile(`^/[\w./-]*$`)
	noProxyEntry  = regexp.MustCompile(`^[\w.*:/\[\]-]+$`)
	kubeadmCheck  = regexp.MustCompile(`^[A-Z][\w.-]*$`)
)

// textCheck returns the function that a check tag names. It gives a value's canonical form or its fault.
func (d *decoder) textCheck(name string) func(string) (string, error) {
	switch name {
	case "label":
		return checkClusterName
	case "domain":
		return checkDomain
	case "apiDomain":
		return checkAPIDomain
	case "labelKey":
		return checkLabelKey
	case "labelValue":
		return checkLabelValue
	case "user":
		return checkUser
	case "file":
		return d.absolute
	case "env":
		return checkEnv
	case "endpoint":
		return checkEndpoint
	case "etcdEndpoint":
		return checkEtcdEndpoint
	case "origin":
		return checkOrigin
	case "san":
		return checkSAN
	case "toml":
		return checkTOML
	case "dataDir":
		return checkDataDir
	case "image":
		return checkImage
	case "containerdVersion":
		return checkContainerdVersion
	case "runcVersion":
		return checkRuncVersion
	case "etcdVersion":
		return checkEtcdVersion
	case "digest":
		return checkDigest
	case "mirror":
		return checkMirror
	case "proxy":
		return checkProxy
	case "noProxy":
		return checkNoProxy
	case "check":
		return checkCheckName
	}
	return func(s string) (string, error) { return d.siteCheck(name, s) }
}

func require(ok bool, s, what string) (string, error) {
	if !ok {
		return "", fmt.Errorf("%q is not %s", tree.Clip(s), what)
	}
	return s, nil
}

func checkClusterName(s string) (string, error) {
	return require(len(validation.IsDNS1123Label(s)) == 0, s,
		"a valid name; use up to 63 lower-case letters, digits and inner dashes")
}

func checkDomain(s string) (string, error) {
	return require(len(validation.IsDNS1123Subdomain(s)) == 0, s,
		"a valid DNS name; use up to 253 lower-case letters, digits, and inner dashes and dots")
}

func checkAPIDomain(s string) (string, error) {
	if _, err := netip.ParseAddr(s); err == nil || s == "localhost" {
		return "", fmt.Errorf("%s cannot name the API, since each host maps that name in /etc/hosts; for a load balancer, set spec.api.publicAddress", tree.Clip(s))
	}
	return checkDomain(s)
}

func checkLabelKey(s string) (string, error) {
	return require(len(validation.IsQualifiedName(s)) == 0, s,
		"a valid key; use up to 63 letters, digits and inner - _ . after an optional prefix such as example.com/")
}

func checkLabelValue(s string) (string, error) {
	return require(len(validation.IsValidLabelValue(s)) == 0, s,
		"a valid value; use up to 63 letters, digits and inner - _ .")
}

func checkUser(s string) (string, error) {
	return require(userName.MatchString(s), s, `a user name; use letters, digits and _ . @ \ $ - and do not start with a dash`)
}

// checkEnv does not quote its value, which may be the secret itself.
func checkEnv(s string) (string, error) {
	if !envName.MatchString(s) {
		return "", errors.New("must be the name of an environment variable, without a $")
	}
	return s, nil
}

func (d *decoder) absolute(s string) (string, error) {
	switch {
	case strings.HasPrefix(s, "~/"):
		return s, nil
	case strings.HasPrefix(s, "~"), strings.HasPrefix(s, "$"):
		return "", errors.New("only ~/ is expanded at the start of a path; write ~/ or the full path")
	case filepath.IsAbs(s):
		return filepath.Clean(s), nil
	}
	return filepath.Abs(filepath.Join(d.dir, s))
}

func checkEndpoint(s string) (string, error) {
	h, err := splitLogin(s)
	if err != nil || h.SSH.User != "" || strings.HasPrefix(h.Address, "*") {
		return "", errors.New("must be host or host:port, with no scheme, user or path")
	}
	if h.Address, err = checkSAN(h.Address); err != nil {
		return "", err
	}
	return h.hostPort(h.SSH.Port), nil
}

func checkOrigin(s string) (string, error) {
	origin, err := checkEndpoint(s)
	if err != nil {
		return "", errors.New("the key must be the official host's name, with no scheme or path")
	}
	return origin, nil
}

func checkSAN(s string) (string, error) {
	if ip, err := netip.ParseAddr(s); err == nil && ip.Zone() == "" {
		return ip.Unmap().String(), nil
	}
	name := strings.TrimPrefix(strings.ToLower(s), "*.")
	return require(len(validation.IsDNS1123Subdomain(name)) == 0 && !brokenIP.MatchString(name), strings.ToLower(s),
		"an IP address or a DNS name")
}

func checkTOML(s string) (string, error) {
	if len(s) > 64<<10 {
		return "", errors.New("is longer than 64 KiB; move the rest to a file that it imports")
	}
	var table map[string]any
	err := toml.Unmarshal([]byte(s), &table)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return "", fmt.Errorf("not valid TOML on its line %d: %s", line, tree.Clip(strings.TrimPrefix(err.Error(), "toml: ")))
	}
	return s, err
}

func checkDataDir(s string) (string, error) {
	if !dirName.MatchString(s) || len(s) > 200 || slices.Contains(strings.Split(s, "/"), "..") {
		return require(false, s, `an absolute path of up to 200 letters, digits and . _ - / without ".."`)
	}
	s = path.Clean(s)
	// Others keep things in these, so a folder of ours may only be below one.
	shared := strings.Fields(`/ /home /root /opt /srv /mnt /media /usr/local /var /var/lib /var/log /var/cache
		/var/spool /var/mail /var/opt /var/local /var/backups /var/www /var/home /var/mnt /snap`)
	system := strings.Fields(`/bin /boot /dev /etc /lib /lib32 /lib64 /proc /run /sbin /sys /tmp /var/run /var/lock /var/tmp
		/usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/etc /usr/local/share /opt/cni /var/lib/cni /var/lib/docker
		/var/lib/dpkg /var/lib/apt /var/lib/rpm /var/lib/systemd`)
	if slices.Contains(shared, s) || path.Dir(s) == "/home" || within(s, "/usr") && !within(s, "/usr/local") ||
		slices.ContainsFunc(system, func(dir string) bool { return within(s, dir) }) {
		return "", fmt.Errorf("%s belongs to the system, and a data folder is erased when its host leaves; choose a folder of its own, such as /data/etcd", s)
	}
	return s, nil
}

func within(dir, parent string) bool { return dir == parent || strings.HasPrefix(dir, parent+"/") }

func checkImage(s string) (string, error) {
	// The parser checks digests only with hashes that the program links.
	name, digest, pinned := strings.Cut(s, "@sha256:")
	_, err := reference.ParseNormalizedNamed(name)
	ok := err == nil && (!pinned || len(digest) == 64 && strings.Trim(digest, "0123456789abcdef") == "")
	return require(ok, s, "an image reference; write one like registry.example.com/team/app:1.2, with the path in lower case")
}

// parseURL does not quote its value, which may hold a password.
func parseURL(s string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(s)
	if err == nil && slices.Contains(schemes, u.Scheme) && !strings.ContainsAny(s, " \"\\?#") && !strings.Contains(u.Path, "@") {
		if _, err := checkEndpoint(strings.ReplaceAll(u.Host, "_", "x")); err == nil {
			return u, nil
		}
	}
	return nil, fmt.Errorf("must be a URL that starts with %s:// and has no query; percent-encode special characters in a password",
		strings.Join(schemes, ":// or "))
}

func checkMirror(s string) (string, error) {
	_, err := parseURL(s, "http", "https")
	return strings.TrimRight(s, "/"), err
}

func checkProxy(s string) (string, error) {
	u, err := parseURL(s, "http", "https", "socks5", "socks5h")
	if err == nil && strings.Trim(u.Path, "/") != "" {
		err = errors.New("a proxy's URL has no path; remove it")
	}
	return s, err
}

func checkNoProxy(s string) (string, error) {
	return require(noProxyEntry.MatchString(s), s, "a name, a domain, an address or a subnet")
}

func checkCheckName(s string) (string, error) {
	ours := strings.Fields(`cpu memory disk programs kernel sysctl cgroups swap clock identity ports reachability
		mtu routes leftovers resolver proxy firewall netfilter flannel selinux runtime etcd health etcd-version pod-traffic kubelet-port named-files floating-address`)
	switch {
	case strings.EqualFold(s, "all"):
		return "", errors.New("checks cannot all be skipped; name each one")
	case s == "access" || s == "inputs":
		return "", fmt.Errorf("%s cannot be skipped, since no run can do without it; fix what it reports", s)
	case slices.Contains(ours, s), kubeadmCheck.MatchString(s):
		return s, nil
	}
	return "", fmt.Errorf("%s (kubeadm's checks start with a capital)", tree.OneOf(s, ours))
}
