// Package atrest reads and merges the API server's EncryptionConfiguration, and tells whether one opens what etcd holds.
// It does no I/O, and none of its errors quotes the file.
package atrest

import (
	"encoding/base64"
	"slices"
	"strings"
)

// Config is an EncryptionConfiguration that an API server would start with.
type Config struct{ file document }

type document struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Rules      []rule `json:"resources"`
}

// rule gives resources their providers. The first key of the first provider writes, and all of them read.
type rule struct {
	Resources []string   `json:"resources"`
	Providers []provider `json:"providers"`
}

// provider has exactly one field set.
type provider struct {
	AESGCM    *keyList  `json:"aesgcm,omitempty"`
	AESCBC    *keyList  `json:"aescbc,omitempty"`
	Secretbox *keyList  `json:"secretbox,omitempty"`
	Identity  *struct{} `json:"identity,omitempty"`
	KMS       *plugin   `json:"kms,omitempty"`
}

type keyList struct {
	Keys []namedKey `json:"keys"`
}

type namedKey struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
}

type plugin struct {
	APIVersion string  `json:"apiVersion,omitempty"`
	Name       string  `json:"name"`
	CacheSize  *int32  `json:"cachesize,omitempty"`
	Endpoint   string  `json:"endpoint"`
	Timeout    *string `json:"timeout,omitempty"`
}

// method is a way to store a value, as the value's prefix names it.
type method string

const (
	identity  method = "identity"
	aesGCM    method = "aesgcm:v1"
	aesCBC    method = "aescbc:v1"
	secretBox method = "secretbox:v1"
	kmsV1     method = "kms:v1"
	kmsV2     method = "kms:v2"
)

// key is one way to read and write values: a secret, a KMS plugin, or no encryption.
type key struct {
	method method
	name   string
	// secret is decoded, since base64 can spell one secret in several ways.
	secret string
	plugin *plugin
}

// same takes a plugin's name for the plugin: stored values say no more, and its socket may move.
func (k key) same(other key) bool {
	return k.method == other.method && k.name == other.name && k.secret == other.secret
}

// provider gives a provider with only this key.
func (k key) provider() provider {
	list := &keyList{[]namedKey{{k.name, base64.StdEncoding.EncodeToString([]byte(k.secret))}}}
	switch k.method {
	case aesGCM:
		return provider{AESGCM: list}
	case aesCBC:
		return provider{AESCBC: list}
	case secretBox:
		return provider{Secretbox: list}
	case identity:
		return provider{Identity: &struct{}{}}
	}
	return provider{KMS: k.plugin}
}

func (p plugin) method() method {
	if p.APIVersion == "" {
		return kmsV1
	}
	return method("kms:" + p.APIVersion)
}

// list is nil for a provider that holds no secrets.
func (p provider) list() (method, *keyList) {
	switch {
	case p.AESGCM != nil:
		return aesGCM, p.AESGCM
	case p.AESCBC != nil:
		return aesCBC, p.AESCBC
	}
	return secretBox, p.Secretbox
}

func (r rule) keys() (keys []key) {
	for _, p := range r.Providers {
		switch method, list := p.list(); {
		case list != nil:
			for _, k := range list.Keys {
				secret, _ := base64.StdEncoding.DecodeString(k.Secret) // Parse has checked it.
				keys = append(keys, key{method: method, name: k.Name, secret: string(secret)})
			}
		case p.KMS != nil:
			keys = append(keys, key{method: p.KMS.method(), name: p.KMS.Name, plugin: p.KMS})
		default:
			keys = append(keys, key{method: identity})
		}
	}
	return keys
}

// resource is a kind of object, or with wildcards many. The core group has no name.
type resource struct{ name, group string }

var everything = resource{"*", "*"}

func parseResource(text string) resource {
	name, group, _ := strings.Cut(text, ".")
	return resource{name, group}
}

func (r resource) String() string {
	if r.group == "" && r.name != "*" {
		return r.name
	}
	return r.name + "." + r.group
}

// patterns lists what a rule may call the resource, in the order that the API server looks for.
func (r resource) patterns() []resource { return []resource{r, {"*", r.group}, everything} }

// rulesFor gives the indexes of the rules that apply. Several may name one resource, and then their providers add up.
func (d document) rulesFor(r resource) (indexes []int) {
	for _, pattern := range r.patterns() {
		for i, rule := range d.Rules {
			if slices.ContainsFunc(rule.Resources, func(text string) bool { return parseResource(text) == pattern }) {
				indexes = append(indexes, i)
			}
		}
		if len(indexes) > 0 {
			break
		}
	}
	return indexes
}

// keysFor gives the keys that read a resource, in the order that they are tried. The first also writes it.
func (d document) keysFor(r resource) (keys []key) {
	for _, i := range d.rulesFor(r) {
		keys = append(keys, d.Rules[i].keys()...)
	}
	if len(keys) == 0 {
		return []key{{method: identity}}
	}
	return keys
}
