package renew

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const requests = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

// errSettled says that another master has been quicker.
var errSettled = errors.New("the request has changed or gone")

// Approve lets the controller manager sign each sound request of a member's kubelet. It denies none, since a request that
// is not ours to approve may be another approver's.
func (m Master) Approve(ctx context.Context, log io.Writer) error {
	members, err := m.members()
	if err != nil {
		return err
	}
	api, err := m.login()
	if err != nil {
		return err
	}
	defer api.transport.CloseIdleConnections()
	query := url.Values{"fieldSelector": {"spec.signerName=" + servingSigner}, "limit": {"200"}}
	// A node that keeps asking gets one line.
	told := map[string]bool{}
	for {
		var page struct {
			Metadata struct{ Continue string }
			Items    []request
		}
		answer, err := api.call(ctx, http.MethodGet, requests+"?"+query.Encode(), "")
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
			} else if err := api.approve(ctx, r, log); err != nil {
				return err
			}
		}
		if page.Metadata.Continue == "" {
			return nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// api is this master's own API server.
type api struct {
	server    string
	transport *http.Transport
}

// login issues itself a certificate, which never leaves memory. It depends on no file that can expire, and the audit log
// tells it from people.
func (m Master) login() (api, error) {
	ca, err := loadCA(m.CAs[0])
	if err != nil {
		return api{}, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return api{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: "installer-renew:" + m.Node, Organization: []string{"kubeadm:cluster-admins"}},
		NotBefore: m.Now.Add(-time.Minute), NotAfter: m.Now.Add(10 * time.Minute),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, key.Public(), ca.PrivateKey)
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, MinVersion: tls.VersionTLS12}
	config.RootCAs.AddCert(ca.Leaf)
	return api{"https://" + m.API.String(), &http.Transport{TLSClientConfig: config}}, err
}

// approve names the version that was judged, so that a request which has since been replaced under its name is not approved.
func (a api) approve(ctx context.Context, r request, log io.Writer) error {
	patch := fmt.Sprintf(`{"metadata": {"resourceVersion": %q}, "status": {"conditions": [{"type": "Approved", "status": "True",
		"reason": "InstallerRenew", "message": "A member asks for its own name and addresses."}]}}`, r.Metadata.ResourceVersion)
	switch _, err := a.call(ctx, http.MethodPatch, requests+"/"+url.PathEscape(r.Metadata.Name)+"/approval", patch); {
	case errors.Is(err, errSettled):
	case err != nil:
		return fmt.Errorf("approving %q: %w", r.Metadata.Name, err)
	default:
		fmt.Fprintf(log, "approved %q of %s\n", r.Metadata.Name, r.Spec.Username)
	}
	return nil
}

func (a api) call(ctx context.Context, method, path, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, a.server+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/merge-patch+json")
	resp, err := a.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch resp.StatusCode {
	case http.StatusOK:
		return answer, err
	case http.StatusConflict, http.StatusNotFound:
		return nil, errSettled
	}
	return nil, fmt.Errorf("the API answered %d: %.200q", resp.StatusCode, answer)
}
