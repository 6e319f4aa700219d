package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func (b *bench) validate(ctx context.Context) error {
	return errors.Join(b.validateHosts(ctx, "validate"+few, 500), b.validateHosts(ctx, "validate", 5000))
}

func (b *bench) validateHosts(ctx context.Context, series string, hosts int) error {
	file := filepath.Join(b.logs, fmt.Sprint("Clusterfile-", hosts))
	if err := os.WriteFile(file, []byte(longClusterfile(b.Kubernetes, hosts)), 0o644); err != nil {
		return err
	}
	return b.inTurn(series, b.sides(Ours), func(Side) (Sample, error) {
		o, err := b.timed(ctx, series, filepath.Join(b.Bin, "installer"), "validate", "-f", file)
		o.Size, o.Hosts = fmt.Sprintf("%d hosts", hosts), hosts
		return o.Sample, err
	})
}

// longClusterfile spells out every host, since a range would spare the parser its work.
func longClusterfile(kubernetes string, hosts int) string {
	var text strings.Builder
	fmt.Fprintf(&text, `apiVersion: installer/v1
kind: Cluster
metadata:
  name: long
spec:
  kubernetes: %s
  network:
    podSubnet: 100.64.0.0/10
  masters:
`, kubernetes)
	for i := range hosts {
		if i == fleetMasters {
			text.WriteString("  nodes:\n")
		}
		fmt.Fprintf(&text, "    - address: 198.18.%d.%d\n      name: host-%d\n      labels: {rack: r%d}\n", i/250, i%250+1, i, i/40)
	}
	return text.String()
}
