package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// externalLimit allows for an election, and for the first connection through a slow bastion.
const externalLimit = 8 * time.Second

// ErrTLS marks a failure that other certificates would fix.
var ErrTLS = errors.New("TLS fails")

// Endpoint is one address of an external etcd, as one master reaches it.
type Endpoint struct {
	// URL is https://host:port.
	URL         string
	Prefix      string
	Credentials *Credentials
	Dial        func(ctx context.Context, network, address string) (net.Conn, error)
}

// Answer is what an endpoint told, with a quorum behind it.
type Answer struct {
	Content   snapshot.EtcdContent
	ClusterID uint64
	// Version is empty if etcd keeps its status from this client.
	Version string
}

// Ask reads under the prefix as an API server would, and changes nothing.
func (e Endpoint) Ask(ctx context.Context) (a Answer, err error) {
	err = e.call(ctx, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		if a, _, err = e.read(ctx, pb.NewKVClient(conn)); err != nil {
			return err
		}
		// With etcd's own roles turned on, a client that may use its prefix may still be denied the status.
		state, _ := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
		a.Version = state.GetVersion()
		if len(state.GetErrors()) > 0 {
			return fmt.Errorf("it reports %s", strings.Join(state.GetErrors(), ", "))
		}
		return nil
	})
	return a, err
}

// Claim marks the prefix as the cluster's if EtcdContent admits it, and returns what was there.
func (e Endpoint) Claim(ctx context.Context, cluster record.Identity, adopts bool) (content snapshot.EtcdContent, err error) {
	err = e.call(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		kv, key := pb.NewKVClient(conn), []byte(e.Prefix+record.OwnerKey)
		a, revision, err := e.read(ctx, kv)
		content = a.Content
		content.Used = content.Used && (!adopts || content.Owner.ID != "")
		if err != nil || content.Owner == cluster || content.Admit(cluster) != nil {
			return err
		}
		response, err := kv.Txn(ctx, &pb.TxnRequest{
			Compare: []*pb.Compare{{Key: key, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: revision}}},
			Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: record.EncodeOwner(cluster)}}}},
		})
		if err == nil && !response.Succeeded {
			err = errors.New("another master was marking it at the same time")
		}
		return err
	})
	return content, err
}

// Each visits the keys that start with prefix, a page to a call.
func (e Endpoint) Each(ctx context.Context, prefix string, visit func(key string, value []byte)) error {
	e.Prefix = prefix
	request := &pb.RangeRequest{Key: []byte(prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix)), Limit: pageSize}
	for more := true; more; {
		if err := e.call(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
			page, err := pb.NewKVClient(conn).Range(ctx, request, grpc.MaxCallRecvMsgSize(math.MaxInt32))
			for _, kv := range page.GetKvs() {
				visit(string(kv.Key), kv.Value)
				request.Key = append(kv.Key, 0)
			}
			more = page.GetMore() && len(page.GetKvs()) > 0
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// read takes the owner's mark and the other keys at one revision, and also gives the mark's own.
func (e Endpoint) read(ctx context.Context, kv pb.KVClient) (a Answer, marked int64, err error) {
	get := func(r *pb.RangeRequest) *pb.RequestOp {
		return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r}}
	}
	key := e.Prefix + record.OwnerKey
	response, err := kv.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{
		get(&pb.RangeRequest{Key: []byte(key)}),
		get(&pb.RangeRequest{Key: []byte(e.Prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(e.Prefix)), CountOnly: true}),
	}})
	if err != nil {
		return a, 0, err
	}
	if len(response.Responses) != 2 {
		return a, 0, errors.New("its answer is incomplete")
	}
	marks, keys := response.Responses[0].GetResponseRange().GetKvs(), response.Responses[1].GetResponseRange().GetCount()
	a.ClusterID, a.Content = response.GetHeader().GetClusterId(), snapshot.EtcdContent{Prefix: e.Prefix, Used: keys > int64(len(marks))}
	if len(marks) == 0 {
		return a, 0, nil
	}
	if a.Content.Owner, err = record.DecodeOwner(marks[0].Value); err != nil {
		return a, 0, fmt.Errorf("its key %s: %w", key, err)
	}
	return a, marks[0].ModRevision, nil
}

// call uses gRPC directly, since etcd's client would retry until the deadline and then report only that.
func (e Endpoint) call(ctx context.Context, do func(context.Context, *grpc.ClientConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, externalLimit)
	defer cancel()
	address := strings.TrimPrefix(e.URL, "https://")
	server, _, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	config := e.Credentials.config(server)
	if err := e.shakeHands(ctx, address, config, false); err != nil {
		return err
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithNoProxy(),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return e.Dial(ctx, "tcp", address) }))
	if err != nil {
		return err
	}
	defer conn.Close()
	err = do(ctx, conn)
	switch failure, fromGRPC := status.FromError(err); {
	case err == nil || !fromGRPC:
		return err
	case failure.Code() == codes.DeadlineExceeded:
		return fmt.Errorf("it takes the connection and gives no answer in %s; it may have no quorum", externalLimit)
	case failure.Code() == codes.Unavailable:
		if err := e.shakeHands(ctx, address, config, true); errors.Is(err, ErrTLS) {
			return err
		}
		fallthrough
	default:
		return fmt.Errorf("it fails a request for %s: %s", e.Prefix, failure.Message())
	}
}

// shakeHands names the causes that gRPC blurs. In TLS 1.3 the verdict on the client's certificate comes after the
// handshake, and a client that has begun to write may lose it; listen waits for it.
func (e Endpoint) shakeHands(ctx context.Context, address string, config *tls.Config, listen bool) error {
	conn, err := e.Dial(ctx, "tcp", address)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("it does not answer in %s", externalLimit)
	} else if err != nil {
		return err
	}
	defer conn.Close()
	secured := tls.Client(conn, config)
	if err = secured.HandshakeContext(ctx); err == nil && listen {
		_ = conn.SetReadDeadline(time.Now().Add(time.Second)) // Neither sockets nor tunnels refuse one.
		_, err = secured.Read(make([]byte, 1))
	}
	alert, _ := errors.AsType[*net.OpError](err)
	unverified, _ := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case unverified != nil:
		return fmt.Errorf("%w: its certificate is not trusted: %w", ErrTLS, unverified.Err)
	case alert != nil && alert.Op == "remote error":
		return fmt.Errorf("%w: it rejects the client certificate: %w", ErrTLS, alert.Err)
	case err != nil:
		return fmt.Errorf("it does not complete a TLS handshake: %w", err)
	}
	return nil
}
