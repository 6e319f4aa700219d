package op_test

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

var (
	claimObjects = []string{"role", "rolebinding", "flowschema", "lease"}
	claimAddress = regexp.MustCompile(`installer/address: "(.*)"`)
)

// storedClaim is what etcd holds of the floating address.
type storedClaim struct {
	ClaimObjects   []string
	ClaimAddress   netip.Addr
	Holder, Avoids string
}

func (t *tunnel) Claim(context.Context) (snapshot.Claim, error) {
	has := t.w.ClaimObjects
	lacks := lists.Filter(claimObjects, func(object string) bool { return !slices.Contains(has, object) })
	return snapshot.Claim{Address: t.w.ClaimAddress, Holder: t.w.Holder, Has: has, Lacks: lacks}, nil
}

func (a api) offer(ctx context.Context, manifests []byte) error {
	match := claimAddress.FindSubmatch(manifests)
	for _, object := range claimObjects {
		if match == nil {
			break
		}
		if err := a.tell(ctx, func() {
			a.ClaimObjects = lists.Union(a.ClaimObjects, []string{object})
			if address := netip.MustParseAddr(string(match[1])); object == "lease" {
				a.never(ctx, a.ClaimAddress.IsValid() && a.ClaimAddress != address && stepIn(ctx).Disrupts == "" && a.name != "restore", "the operator is not asked")
				a.ClaimAddress = address
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// mayHold says whether the machine runs the pod, for the address that is offered.
func (w *world) mayHold(m *machine) bool {
	return len(w.ClaimObjects) == len(claimObjects) && w.serves(m) && m.has(render.FloatingManifest) &&
		strings.Contains(m.Files[render.FloatingConfig], `"`+w.ClaimAddress.String()+`"`)
}

// settleClaim leaves the address with its holder, unless that is avoided and another master may hold it.
func (w *world) settleClaim() {
	if !w.ClaimAddress.IsValid() {
		w.Holder = ""
		return
	}
	able := lists.Filter(masterNames, func(name string) bool { return w.mayHold(w.host(name)) })
	able = lists.FirstThose(able, func(name string) bool { return name == w.Holder })
	w.Holder = append(lists.FirstThose(able, func(name string) bool { return name != w.Avoids }), "")[0]
}

func (a api) AwaitFloating(ctx context.Context, _ []plan.Node, _ time.Duration) error {
	address := a.steps.Files.Spec.API.FloatingAddress
	return a.ask(ctx, func() error {
		return unless(!address.IsValid() || a.ClaimAddress == address && a.Holder != "", "nobody holds the address")
	})
}

type floating struct{ *run }

func (f floating) Withdraw(ctx context.Context) error {
	for _, object := range slices.Backward(claimObjects) {
		if err := f.tell(ctx, func() {
			f.never(ctx, f.ClaimAddress.IsValid() && stepIn(ctx).Disrupts == "", "the operator is not asked")
			f.ClaimAddress, f.ClaimObjects = netip.Addr{}, lists.Filter(f.ClaimObjects, func(o string) bool { return o != object })
		}); err != nil {
			return err
		}
	}
	return nil
}

func (f floating) Avoid(ctx context.Context, node string) (holder string, err error) {
	err = f.tell(ctx, func() { f.Avoids = node; f.settleClaim(); holder = f.Holder })
	return holder, err
}

func (f floating) PodRuns(ctx context.Context, node, sum string) error {
	return f.ask(ctx, func() error {
		return unless(strings.Contains(f.host(node).Files[render.FloatingManifest], sum), "the pod is another")
	})
}
