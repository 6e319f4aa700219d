package renew

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/installer/installer/cmd/installer-vip/internal/ownapi"
)

const requests = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

// Approve lets the controller manager sign each sound request of a member's kubelet. It denies none, since a request that
// is not ours to approve may be another approver's.
func (m Master) Approve(ctx context.Context, log io.Writer) error {
	members, err := m.members()
	if err != nil {
		return err
	}
	api := ownapi.New(m.API, m.CAs[0], "installer-renew:"+m.Node, "kubeadm:cluster-admins")
	defer api.Close()
	query := url.Values{"fieldSelector": {"spec.signerName=" + servingSigner}, "limit": {"200"}}
	// A node that keeps asking gets one line.
	told := map[string]bool{}
	for {
		var page struct {
			Metadata struct{ Continue string }
			Items    []request
		}
		answer, err := api.Call(ctx, http.MethodGet, requests+"?"+query.Encode(), "")
		if err == nil {
			err = json.Unmarshal(answer, &page)
		}
		if err != nil {
			return fmt.Errorf("listing kubelets' requests for certificates: %w", err)
		}
		for _, r := range page.Items {
			if len(r.Status.Conditions) > 0 {
				continue
			}
			if why := r.judge(members); why != nil {
				if !told[r.Spec.Username] {
					fmt.Fprintf(log, "left %q unapproved: %v\n", r.Metadata.Name, why)
				}
				told[r.Spec.Username] = true
			} else if err := approve(ctx, api, r, log); err != nil {
				return err
			}
		}
		if page.Metadata.Continue == "" {
			return nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// approve names the version that was judged, so that a request which has since been replaced under its name is not approved.
func approve(ctx context.Context, api *ownapi.Client, r request, log io.Writer) error {
	patch := fmt.Sprintf(`{"metadata": {"resourceVersion": %q}, "status": {"conditions": [{"type": "Approved", "status": "True",
		"reason": "InstallerRenew", "message": "A member asks for its own name and addresses."}]}}`, r.Metadata.ResourceVersion)
	switch _, err := api.Call(ctx, http.MethodPatch, requests+"/"+url.PathEscape(r.Metadata.Name)+"/approval", patch); {
	case errors.Is(err, ownapi.ErrChanged), errors.Is(err, ownapi.ErrGone): // Another master has been quicker.
	case err != nil:
		return fmt.Errorf("approving %q: %w", r.Metadata.Name, err)
	default:
		fmt.Fprintf(log, "approved %q of %s\n", r.Metadata.Name, r.Spec.Username)
	}
	return nil
}
