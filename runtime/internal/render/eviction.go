package render

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// EvictionFloor is the free space below which kubelet may evict pods, as a percentage of the disk and in KiB. The greater counts.
func (v view) EvictionFloor() string {
	var percent float64
	var bytes int64
	for signal, usual := range map[string]string{"nodefs": "10%", "imagefs": "15%", "containerfs": ""} {
		setting := func(kind string) string {
			field := kind + "." + signal + ".available"
			return cmp.Or(v.flat[poolPath(v.Node.Pool)+".kubelet."+field], v.flat[kubeletDocument+field])
		}
		for _, quoted := range strings.Fields(cmp.Or(setting("evictionHard"), usual) + " " + setting("evictionSoft")) {
			text := strings.Trim(quoted, `"`)
			// kubelet refuses what cannot be read, and takes 100% for no threshold.
			if number, isShare := strings.CutSuffix(text, "%"); !isShare {
				quantity, _ := resource.ParseQuantity(text)
				bytes = max(bytes, quantity.Value())
			} else if share, _ := strconv.ParseFloat(number, 64); share < 100 {
				percent = max(percent, share)
			}
		}
	}
	return fmt.Sprintf("%.0f %d", math.Ceil(percent), bytes>>10)
}
