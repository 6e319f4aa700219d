package chaos

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// endpoint is a server as a program on one host reaches it.
type endpoint struct {
	url, token string
	client     *http.Client
}

// endpoint does not check the server's certificate: the network is sealed, and its CA comes and goes with rotations and restores.
func (s *site) endpoint(from Host, scheme string, address netip.AddrPort, own ...tls.Certificate) endpoint {
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: own},
		IdleConnTimeout: 2 * time.Second,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, callLimit)
			defer cancel()
			return s.DialFrom(ctx, from.inLab(), address)
		},
	}
	return endpoint{url: scheme + "://" + address.String(), client: &http.Client{Transport: transport, Timeout: callLimit}}
}

const callLimit = 5 * time.Second

func loopback(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port)
}

func (e endpoint) as(token string) endpoint {
	e.token = token
	return e
}

// refusal is an answer other than success.
type refusal struct {
	code int
	text string
}

func (r refusal) Error() string { return fmt.Sprintf("status %d: %.300s", r.code, r.text) }

func (e endpoint) call(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, e.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if e.token != "" {
		request.Header.Set("Authorization", "Bearer "+e.token)
	}
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s%s: %w", method, e.url, path, refusal{response.StatusCode, string(answer)})
	}
	return answer, err
}

func (e endpoint) get(ctx context.Context, path string) ([]byte, error) {
	return e.call(ctx, http.MethodGet, path, "")
}

func decoded[T any](answer []byte, failure error) (value T, err error) {
	if failure != nil {
		return value, failure
	}
	err = json.Unmarshal(answer, &value)
	return value, err
}

// object has the fields that the checks read of Nodes, Pods and Secrets.
type object struct {
	Metadata struct {
		Name, UID, ResourceVersion, DeletionTimestamp string
		Labels                                        map[string]string
	}
	Spec struct {
		NodeName      Host
		Unschedulable bool
	}
	Status struct {
		PodIP      netip.Addr
		Conditions []struct{ Type, Status string }
		Capacity   struct{ Pods string }
		NodeInfo   struct{ KubeletVersion string }
	}
	Data struct{ Value []byte }
}

func (o object) host() Host { return Host(o.Metadata.Name) }

func (o object) isMaster() bool {
	_, labelled := o.Metadata.Labels["node-role.kubernetes.io/control-plane"]
	return labelled
}

func (o object) ready() bool {
	for _, c := range o.Status.Conditions {
		if c.Type == "Ready" {
			return c.Status == "True"
		}
	}
	return false
}

func (e endpoint) list(ctx context.Context, path string) ([]object, error) {
	list, err := decoded[struct{ Items []object }](e.get(ctx, path))
	return list.Items, err
}
