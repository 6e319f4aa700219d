package overlay

import (
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// CheckPool checks the KubeletConfiguration's fields that a pool sets, and gives them as one line of YAML, or "" if none is left.
func CheckPool(n *tree.Node, r *tree.Report) string {
	c := checker{Report: r}
	shape, _ := describe(Kubelet)
	fields := c.conform(n, shape)
	if fields == nil {
		return ""
	}
	for _, key := range []string{"apiVersion", "kind"} {
		if header := fields.Take(key); header != nil {
			c.Fault(header, "a pool has only the fields of a KubeletConfiguration; remove it")
		}
	}
	for _, key := range []string{"serverTLSBootstrap", "tlsCertFile", "tlsPrivateKeyFile"} {
		if field := fields.Take(key); field != nil {
			c.Fault(field, "cannot differ by pool, since the API servers verify all kubelets in one way; set it in the KubeletConfiguration")
		}
	}
	for _, rule := range rules(Kubelet) {
		c.apply(rule, fields)
	}
	c.Judge(Site{}, r)
	for _, lift := range c.Lifts {
		c.Fault(lift.Value, "cannot differ by pool; set %s instead", lift.Field)
	}
	tidy(fields)
	if len(fields.Kids) == 0 {
		return ""
	}
	return fields.Flow(false)
}
