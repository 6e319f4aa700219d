package etcd_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// store answers the transactions of an Endpoint, and no other request.
type store struct {
	pb.UnimplementedKVServer
	keys map[string]string
}

func (s *store) Txn(_ context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
	response := &pb.TxnResponse{Succeeded: true}
	for _, op := range txn.Success {
		if put := op.GetRequestPut(); put != nil {
			s.keys[string(put.Key)] = string(put.Value)
			continue
		}
		get, found := op.GetRequestRange(), &pb.RangeResponse{}
		for key, value := range s.keys {
			if key == string(get.Key) || key > string(get.Key) && key < string(get.RangeEnd) {
				found.Count, found.Kvs = found.Count+1, append(found.Kvs, &mvccpb.KeyValue{Value: []byte(value)})
			}
		}
		response.Responses = append(response.Responses, &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: found}})
	}
	return response, nil
}

func authority() *pki.Authority {
	return must(pki.New(pki.Policy{KeyType: "ECDSA-P256", Lifetime: time.Hour, CALifetime: time.Hour}))
}

func client(trusting, signer *pki.Authority) *etcd.Credentials {
	cert, key, err := signer.Client(pki.Identity{User: "api"})
	return must(etcd.NewCredentials(trusting.CACert(), must(cert, err), key))
}

// serve gives an endpoint on loopback that demands a client certificate from ca.
func serve(t *testing.T, ca *pki.Authority, keys map[string]string) etcd.Endpoint {
	cert, key, err := ca.Serving("etcd", []netip.Addr{netip.MustParseAddr("127.0.0.1")})
	config := &tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair(must(cert, err), key))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(),
	}
	config.ClientCAs.AppendCertsFromPEM(ca.CACert())
	server, listener := grpc.NewServer(grpc.Creds(credentials.NewTLS(config))), must(net.Listen("tcp", "127.0.0.1:0"))
	pb.RegisterKVServer(server, &store{keys: keys})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return etcd.Endpoint{URL: "https://" + listener.Addr().String(), Prefix: "/registry/", Credentials: client(ca, ca), Dial: new(net.Dialer).DialContext}
}

func TestAFailedRequestNamesItsCause(t *testing.T) {
	ca, other := authority(), authority()
	good := serve(t, ca, nil)
	for want, spoil := range map[string]func(*etcd.Endpoint){
		"it rejects the client certificate": func(e *etcd.Endpoint) { e.Credentials = client(ca, other) },
		"signed by unknown authority":       func(e *etcd.Endpoint) { e.Credentials = client(other, ca) },
		"not misnamed.test": func(e *etcd.Endpoint) {
			e.URL, e.Dial = "https://misnamed.test:2379", func(ctx context.Context, network, _ string) (net.Conn, error) {
				return good.Dial(ctx, network, strings.TrimPrefix(good.URL, "https://"))
			}
		},
	} {
		e := good
		spoil(&e)
		if _, err := e.Ask(t.Context()); !errors.Is(err, etcd.ErrTLS) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyKeysUnderThePrefixCount(t *testing.T) {
	const mark = `{"format":1,"cluster":{"id":"abc","name":"prod","ca":"sha256:00"}}`
	ca := authority()
	for want, keys := range map[string]map[string]string{
		"nothing under /registry/":                {"/registry-b/pods/a": "", "/other/installer/owner": mark},
		"another cluster's data under /registry/": {"/registry/pods/a": ""},
		"the data of cluster prod (ID abc)":       {"/registry/installer/owner": mark, "/registry/pods/a": ""},
		"use a newer installer":                   {"/registry/installer/owner": `{"format":2,"cluster":[]}`},
		"it is damaged":                           {"/registry/installer/owner": "{}"},
	} {
		answer, err := serve(t, ca, keys).Ask(t.Context())
		got := answer.Content.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAClaimNeverTakesAnothersPrefix(t *testing.T) {
	e, first, second := serve(t, authority(), map[string]string{}), record.Identity{ID: "a"}, record.Identity{ID: "b"}
	for _, cluster := range []record.Identity{first, first, second} {
		if refused := must(e.Claim(t.Context(), cluster, false)).Admit(cluster) != nil; refused != (cluster == second) {
			t.Errorf("%s: refused is %t", cluster.ID, refused)
		}
	}
	if content := must(e.Ask(t.Context())).Content; content.Owner != first || content.Used {
		t.Errorf("got %+v", content)
	}
}

func TestAKeyStaysOutOfTheFilesThatAllCanRead(t *testing.T) {
	ca := authority()
	cert, key, err := ca.Client(pki.Identity{User: "api"})
	both := append(must(cert, err), key...)
	for _, f := range must(etcd.NewCredentials(ca.CACert(), both, both)).Files {
		if bytes.Contains(f.Data, key) != (f.Mode == 0o600) {
			t.Errorf("%s has mode %o", f.Path, f.Mode)
		}
	}
	if _, err := etcd.NewCredentials(both, cert, key); err == nil {
		t.Error("a CA file with a key was taken")
	}
	if _, err := etcd.NewCredentials(ca.CACert(), ca.CACert(), key); err == nil {
		t.Error("another certificate's key was taken")
	}
}
