package atrest

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Parse refuses what an API server would refuse to start with. Its errors point into the file by position,
// since in a damaged file any text may be a key.
func Parse(data []byte) (*Config, error) {
	file, err := decode(data)
	if err == nil {
		err = file.check()
	}
	if err != nil {
		return nil, err
	}
	return &Config{file}, nil
}

var yamlLine = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?(line \d{1,6}):`)

func decode(data []byte) (file document, err error) {
	text := bytes.TrimSpace(data)
	if len(text) == 0 {
		return file, errors.New("it is empty")
	}
	// The API server reads what starts with a brace as JSON, even if it is good YAML.
	if text[0] != '{' {
		if data, err = yaml.YAMLToJSONStrict(data); err != nil {
			if line := yamlLine.FindStringSubmatch(err.Error()); line != nil {
				return file, fmt.Errorf("it is cut short or is not valid YAML, at %s", line[1])
			}
			return file, errors.New("it is cut short or is not valid YAML")
		}
	}
	unknown, err := json.UnmarshalStrict(data, &file)
	current := file.APIVersion == "apiserver.config.k8s.io/v1" && file.Kind == "EncryptionConfiguration"
	legacy := file.APIVersion == "v1" && file.Kind == "EncryptionConfig"
	switch {
	case err != nil:
		return file, errors.New("it is cut short, or has a value of the wrong type")
	case !current && !legacy:
		return file, errors.New("it is not an EncryptionConfiguration of apiserver.config.k8s.io/v1")
	case len(unknown) > 0:
		return file, errors.New("it has an unknown or repeated field")
	}
	return file, nil
}

func (d document) check() error {
	if len(d.Rules) == 0 {
		return errors.New("it lists no resources")
	}
	earlier, plugins := map[resource]bool{}, map[string]bool{}
	for i, r := range d.Rules {
		if err := checkResources(r.Resources, earlier); err != nil {
			return fmt.Errorf("resources[%d] %w", i, err)
		}
		if len(r.Providers) == 0 {
			return fmt.Errorf("resources[%d] has no provider", i)
		}
		for j, p := range r.Providers {
			if err := p.check(plugins); err != nil {
				return fmt.Errorf("resources[%d].providers[%d] %w", i, j, err)
			}
		}
	}
	return nil
}

// checkResources judges one rule's list, and adds it to earlier.
func checkResources(list []string, earlier map[resource]bool) error {
	if len(list) == 0 {
		return errors.New("names no resource")
	}
	listed := map[resource]bool{}
	for _, text := range list {
		listed[parseResource(text)] = true
	}
	if len(listed) < len(list) {
		return errors.New("names a resource twice")
	}
	for _, text := range list {
		r := parseResource(text)
		group := resource{"*", r.group}
		switch {
		case text != strings.ToLower(text):
			return errors.New("names a resource with capital letters")
		case text == "*", r.group == "*" && r != everything:
			return errors.New("has a wildcard other than '*.', '*.GROUP' and '*.*'")
		case r.group == "events.k8s.io", r.group == "extensions",
			slices.Contains([]string{"apiserveripinfo", "serviceipallocations", "servicenodeportallocations"}, text):
			return errors.New("names a resource that cannot be encrypted")
		case r != group && listed[group], r != everything && listed[everything]:
			return errors.New("names a resource beside a wildcard that covers it")
		case earlier[group], earlier[everything]:
			return errors.New("names a resource that an earlier wildcard covers")
		}
		earlier[r] = true
	}
	return nil
}

// check adds a KMS plugin's name to plugins.
func (p provider) check(plugins map[string]bool) error {
	set := []bool{p.AESGCM != nil, p.AESCBC != nil, p.Secretbox != nil, p.Identity != nil, p.KMS != nil}
	if first := slices.Index(set, true); first < 0 || slices.Contains(set[first+1:], true) {
		return errors.New("must be exactly one of aescbc, aesgcm, identity, kms and secretbox")
	}
	if p.KMS != nil {
		return p.KMS.check(plugins)
	}
	if method, list := p.list(); list != nil {
		return list.check(method)
	}
	return nil
}

func (l keyList) check(m method) error {
	if len(l.Keys) == 0 {
		return errors.New("has no key")
	}
	for i, k := range l.Keys {
		switch secret, err := base64.StdEncoding.DecodeString(k.Secret); {
		case k.Name == "":
			return fmt.Errorf("has no name in keys[%d]", i)
		case err != nil:
			return fmt.Errorf("has a secret that is not base64 in keys[%d]", i)
		case m == secretBox && len(secret) != 32:
			return fmt.Errorf("has a secret of %d bytes in keys[%d], and secretbox takes 32", len(secret), i)
		case !slices.Contains([]int{16, 24, 32}, len(secret)):
			return fmt.Errorf("has a secret of %d bytes in keys[%d], and AES takes 16, 24 or 32", len(secret), i)
		}
	}
	return nil
}

func (p plugin) check(plugins map[string]bool) error {
	if p.Timeout != nil {
		if timeout, err := time.ParseDuration(*p.Timeout); err != nil || timeout <= 0 {
			return errors.New("has a timeout that is not a positive duration")
		}
	}
	v2 := p.method() == kmsV2
	switch endpoint, err := url.Parse(p.Endpoint); {
	case !v2 && p.method() != kmsV1:
		return errors.New("has an apiVersion other than v1 and v2")
	case p.Name == "", v2 && strings.Contains(p.Name, ":"):
		return errors.New("has no name, or one with a colon")
	case v2 && plugins[p.Name]:
		return errors.New("has the name of an earlier KMS provider")
	case err != nil || endpoint.Scheme != "unix":
		return errors.New("has an endpoint that is not a unix:// address")
	case p.CacheSize != nil && (v2 || *p.CacheSize == 0):
		return errors.New("has a cachesize that is zero, or that KMS v2 does not take")
	}
	plugins[p.Name] = true
	return nil
}
