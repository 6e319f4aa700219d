package floating

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/ownapi"
	"github.com/installer/installer/internal/vip"
)

const (
	leases    = "/apis/coordination.k8s.io/v1/namespaces/" + vip.LeaseNamespace + "/leases"
	leasePath = leases + "/" + vip.LeaseName
	// watchLimit bounds the harm of a watch that has gone quiet.
	watchLimit = time.Minute
)

// Lease keeps the claim in the API.
type Lease struct{ Client *ownapi.Client }

// lease has the fields of the object that matter, and is also a patch of them.
type lease struct {
	Metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		HolderIdentity string `json:"holderIdentity"`
		RenewTime      string `json:"renewTime"`
	} `json:"spec"`
}

func (l lease) claim() Claim {
	notes := l.Metadata.Annotations
	address, _ := netip.ParseAddr(notes[vip.AddressAnnotation]) // With none, nobody claims it.
	return Claim{l.Metadata.ResourceVersion, l.Spec.HolderIdentity, notes[vip.AvoidAnnotation], address}
}

// Ready asks /readyz, which covers etcd.
func (l Lease) Ready(ctx context.Context) error {
	if _, err := l.Client.Call(ctx, http.MethodGet, "/readyz", ""); err != nil {
		return fmt.Errorf("its API server is not ready: %w", err)
	}
	return nil
}

func (l Lease) Read(ctx context.Context) (Claim, error) { return l.call(ctx, http.MethodGet, "") }

func (l Lease) Write(ctx context.Context, c Claim) (Claim, error) {
	var patch lease
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = c.Version, map[string]string{vip.AvoidAnnotation: c.Avoid}
	// The time is for people, and makes each write a new version.
	patch.Spec.HolderIdentity, patch.Spec.RenewTime = c.Holder, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")
	body, err := json.Marshal(patch)
	if err != nil {
		return Claim{}, err
	}
	stored, err := l.call(ctx, http.MethodPatch, string(body))
	if errors.Is(err, ownapi.ErrChanged) || err == nil && stored.Version == "" {
		return Claim{}, ErrOutdated
	}
	return stored, err
}

func (l Lease) call(ctx context.Context, method, body string) (Claim, error) {
	var stored lease
	answer, err := l.Client.Call(ctx, method, leasePath, body)
	if errors.Is(err, ownapi.ErrGone) {
		return Claim{}, nil
	} else if err == nil {
		err = json.Unmarshal(answer, &stored)
	}
	return stored.claim(), err
}

// Watch begins anew after every failure. Those are not logged: whatever keeps it from the API shows in the next write, too.
func (l Lease) Watch(ctx context.Context, changes chan<- Claim) {
	for ctx.Err() == nil {
		l.watchOnce(ctx, changes)
		select {
		case <-ctx.Done():
		case <-time.After(renewEvery):
		}
	}
}

func (l Lease) watchOnce(ctx context.Context, changes chan<- Claim) {
	ctx, cancel := context.WithTimeout(ctx, watchLimit)
	defer cancel()
	stream, err := l.Client.Open(ctx, http.MethodGet, leases+"?watch=1&fieldSelector=metadata.name%3D"+vip.LeaseName, "")
	if err != nil {
		return
	}
	defer stream.Close()
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   string
			Object lease
		}
		if events.Decode(&event) != nil || event.Type == "ERROR" {
			return
		}
		if event.Type == "DELETED" {
			event.Object = lease{}
		}
		select {
		case <-ctx.Done():
			return
		case changes <- event.Object.claim():
		}
	}
}
