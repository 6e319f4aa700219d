package support

import (
	"cmp"
	"net/url"
	"reflect"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/scrub"
)

// KnowFile teaches the scrubber every secret that the file holds or refers to, and that can be had without asking.
// It walks the whole spec, so that a field added later cannot be forgotten.
func KnowFile(s *scrub.Scrubber, file *clusterfile.Cluster) {
	seen := map[clusterfile.Secret]bool{}
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		if !v.IsValid() || !v.CanInterface() {
			return
		}
		if secret, ok := reflect.TypeAssert[clusterfile.Secret](v); ok {
			if !seen[secret] {
				value, _ := secret.Reveal() // One that is not at hand is left to the patterns.
				s.Know(value)
			}
			seen[secret] = true
			return
		}
		switch v.Kind() {
		case reflect.String:
			if u, err := url.Parse(v.String()); err == nil {
				password, _ := u.User.Password()
				s.Know(cmp.Or(password, u.User.Username())) // A user name alone is a token.
			}
			s.Learn(v.String())
		case reflect.Pointer:
			walk(v.Elem())
		case reflect.Struct:
			for i := range v.NumField() {
				walk(v.Field(i))
			}
		case reflect.Slice, reflect.Map:
			for _, item := range v.Seq2() {
				walk(item)
			}
		}
	}
	walk(reflect.ValueOf(file.Spec))
	// Only this shows the kubeadm documents.
	if text, err := file.Marshal(); err == nil {
		s.Learn(string(text))
	}
}
