package health

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// leaseLife is how long a leader's word on its Lease lasts, unless its flags say otherwise.
const leaseLife = 15 * time.Second

// CanSpare fails unless these masters serve and, if the member at the master that is to restart stops too, keep quorum without it.
func (c *Cluster) CanSpare(ctx context.Context, master plan.Node, others []plan.Node, stopsEtcd bool) error {
	r := &round{Cluster: c, nodes: others}
	problems := r.apiServers(ctx)
	problems = append(r.ofOwnEtcd(ctx, func(members quorum.Members, err error) []Problem {
		if err == nil && stopsEtcd {
			err = members.CanRestart(master.IP())
		}
		return append(ofCluster(err), r.voters(members)...)
	}), problems...)
	var failures error
	for _, line := range describe(problems) {
		failures = errors.Join(failures, errors.New(line))
	}
	return failures
}

// ofOwnEtcd gives judge the members of the masters' own etcd. An external one needs no check: an API server is ready only
// while its etcd answers.
func (r *round) ofOwnEtcd(ctx context.Context, judge func(quorum.Members, error) []Problem) []Problem {
	if r.Files.ExternalEtcd() {
		return nil
	}
	return judge(r.Gateway.Etcd.Members(ctx))
}

func (r *round) etcd(ctx context.Context) []Problem {
	return r.ofOwnEtcd(ctx, func(members quorum.Members, err error) []Problem { return r.members(ctx, members, err) })
}

func (r *round) members(ctx context.Context, members quorum.Members, err error) []Problem {
	if err != nil {
		// With no quorum nothing tells one member from another, but the log of one that does not listen says why.
		return append(ofCluster(err), r.each(ctx, r.masters(), render.Etcd, r.etcdListens)...)
	}
	checked := slices.DeleteFunc(slices.Clone(members), func(m quorum.Member) bool {
		return !slices.ContainsFunc(r.nodes, func(n plan.Node) bool { return n.IP() == m.IP })
	})
	if err := checked.CheckLinks(); err != nil {
		return append(r.voters(members), Problem{Text: "etcd has " + err.Error()})
	}
	return r.voters(members)
}

// unhealthyVoter is said of a member only while the others have quorum.
const unhealthyVoter = "its etcd is not a healthy voter"

func (r *round) voters(members quorum.Members) (problems []Problem) {
	if err := members.CheckAlarms(); err != nil || members == nil {
		return ofCluster(err)
	}
	for _, n := range r.masters() {
		if m, _ := members.At(n.IP()); !m.Healthy || m.Learner {
			problems = append(problems, Problem{n, unhealthyVoter, render.Etcd})
		}
	}
	return problems
}

func (r *round) etcdListens(ctx context.Context, n plan.Node) error {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	conn, err := r.Fleet.Host(n.ID).DialContext(ctx, "tcp", net.JoinHostPort(n.IP().String(), "2380"))
	if err != nil {
		return errors.New("its etcd does not run")
	}
	return conn.Close()
}

func (r *round) apiServers(ctx context.Context) []Problem {
	return r.each(ctx, r.masters(), render.APIServer, func(ctx context.Context, n plan.Node) error {
		ctx, cancel := context.WithTimeout(ctx, answerLimit)
		defer cancel()
		return r.Gateway.Ready(ctx, gateway.Master{IP: n.IP(), Host: r.Fleet.Host(n.ID)})
	})
}

// controllers asks each master's scheduler and controller manager, also those that stand by.
func (r *round) controllers(ctx context.Context) (problems []Problem) {
	for _, program := range []render.Program{render.ControllerManager, render.Scheduler} {
		problems = append(problems, r.each(ctx, r.masters(), program, func(ctx context.Context, n plan.Node) error {
			return r.answers(ctx, n, program)
		})...)
	}
	return problems
}

// answers fails unless a master's scheduler or controller manager says that it is alive.
func (c *Cluster) answers(ctx context.Context, n plan.Node, program render.Program) error {
	address := c.Files.Programs().Listener(program)
	if address == "" {
		return nil
	}
	// Both make a certificate of their own at each start. The request stays on the host, and carries nothing.
	code, err := c.get(ctx, n, address, "https://"+address+"/healthz", &tls.Config{InsecureSkipVerify: true})
	switch {
	case err != nil:
		return fmt.Errorf("%s does not answer at %s", program, address)
	case code >= http.StatusInternalServerError:
		return fmt.Errorf("%s says that it is not healthy", program)
	}
	return nil
}

// get makes one request from a node to an address.
func (c *Cluster) get(ctx context.Context, from plan.Node, address, url string, config *tls.Config) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	transport := &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: config,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return c.Fleet.Host(from.ID).DialContext(ctx, "tcp", address)
		},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func (r *round) leaders(ctx context.Context) (problems []Problem) {
	for _, program := range []render.Program{render.ControllerManager, render.Scheduler} {
		if r.registered != nil && r.Files.Programs().ElectsAsUsual(program) {
			problems = append(problems, ofCluster(r.leads(ctx, program))...)
		}
	}
	return problems
}

// leads takes a Lease for held if it was renewed just now. Where the clocks differ, it must be seen to be renewed.
func (r *round) leads(ctx context.Context, program render.Program) error {
	var first time.Time
	err := wait.For(ctx, 3*time.Second, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, answerLimit)
		defer cancel()
		_, renewed, err := r.Gateway.API.Leader(ctx, string(program))
		if err != nil {
			return wait.Final(err)
		}
		if first.IsZero() {
			first = renewed
		}
		if time.Since(renewed).Abs() < leaseLife || !renewed.Equal(first) {
			return nil
		}
		return errors.New("its Lease is not renewed")
	})
	if err != nil {
		return fmt.Errorf("no %s leads", program)
	}
	return nil
}
