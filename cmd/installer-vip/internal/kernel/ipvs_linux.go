package kernel

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"

	"github.com/cloudflare/ipvs"
	"github.com/cloudflare/ipvs/netmask"
	"golang.org/x/sys/unix"

	"github.com/installer/installer/cmd/installer-vip/internal/table"
)

var errNoIPVS = errors.New("this kernel offers no IPVS with round robin for the VIP's family")

// ipvsService is the one virtual server that belongs to the VIP.
type ipvsService struct {
	address netip.AddrPort
	client  ipvs.Client
	left    table.Table // what the last ensure that worked left in the kernel
}

func (s *ipvsService) open() error {
	if s.client != nil {
		return nil
	}
	client, err := ipvs.New()
	if errors.Is(err, os.ErrNotExist) {
		return errNoIPVS
	}
	if err == nil {
		s.client = client
	}
	return err
}

func (s *ipvsService) close() {
	if closer, ok := s.client.(io.Closer); ok {
		closer.Close()
	}
	s.client = nil
}

func (s *ipvsService) spec() ipvs.Service {
	bits := s.address.Addr().BitLen()
	return ipvs.Service{
		Address: s.address.Addr(), Port: s.address.Port(), Protocol: ipvs.TCP,
		Family: ipvs.AddressFamily(family(s.address.Addr())), Netmask: netmask.MaskFrom(bits, bits),
		Scheduler: "rr",
	}
}

func (s *ipvsService) destination(a netip.Addr, role table.Role) ipvs.Destination {
	d := ipvs.Destination{Address: a, Port: s.address.Port(), Family: ipvs.AddressFamily(family(a)), FwdMethod: ipvs.Masquerade}
	if role == table.Routed {
		d.Weight = 1
	}
	return d
}

// destinations hides that the library reports an empty list as an error.
func (s *ipvsService) destinations() ([]ipvs.DestinationExtended, error) {
	list, err := s.client.Destinations(s.spec())
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return list, err
}

func roleOf(d ipvs.Destination) table.Role {
	if d.Weight == 0 {
		return table.Draining
	}
	return table.Routed
}

func (s *ipvsService) ensure(want table.Table) (effect, error) {
	var have table.Table
	var tidied bool
	made, err := s.ensureService()
	if err == nil {
		have, tidied, err = s.tidyDestinations()
	}
	if err == nil {
		err = s.moveDestinations(table.Diff(have, want))
	}
	if err == nil {
		differed := func(from table.Table) bool { return made || tidied || !maps.Equal(have, from) }
		took := effectOf(differed(want), s.left != nil && differed(s.left))
		s.left = maps.Clone(want)
		return took, nil
	}
	s.close()
	if errors.Is(err, errNoIPVS) {
		return untouched, fmt.Errorf("%w: load the modules ip_vs and ip_vs_rr, or set api.vipMode to nftables", err)
	}
	return untouched, fmt.Errorf("cannot program the IPVS service %s: %w", s.address, err)
}

func (s *ipvsService) ensureService() (bool, error) {
	if err := s.open(); err != nil {
		return false, err
	}
	want := s.spec()
	switch have, err := s.client.Service(want); {
	case errors.Is(err, unix.ESRCH):
		if err = s.client.CreateService(want); errors.Is(err, unix.ENOENT) {
			return false, errNoIPVS
		}
		return true, err
	case errors.Is(err, unix.EAFNOSUPPORT):
		return false, errNoIPVS
	case err != nil:
		return false, err
	case have.Scheduler != want.Scheduler || have.Flags&^ipvs.ServiceHashed != 0:
		return true, s.client.UpdateService(want)
	}
	return false, nil
}

// tidyDestinations corrects entries that this program would never write, and gives the table as it then is.
func (s *ipvsService) tidyDestinations() (have table.Table, changed bool, err error) {
	list, err := s.destinations()
	if err != nil {
		return nil, false, err
	}
	have = table.Table{}
	for _, d := range list {
		exact := s.destination(d.Address, roleOf(d.Destination))
		switch {
		case d.Port != exact.Port || d.Family != exact.Family:
			changed, err = true, s.client.RemoveDestination(s.spec(), d.Destination)
		case d.Destination != exact:
			changed, err = true, s.client.UpdateDestination(s.spec(), exact)
			fallthrough
		default:
			have[d.Address] = roleOf(exact)
		}
		if err != nil {
			return nil, changed, err
		}
	}
	return have, changed, nil
}

func (s *ipvsService) moveDestinations(changes []table.Change) error {
	// Round robin follows the order of creation. Were that the same everywhere,
	// every kubelet's one connection would go to the same master.
	if n := len(slices.DeleteFunc(slices.Clone(changes), func(c table.Change) bool { return c.To != table.Routed })); n > 1 {
		rand.Shuffle(n, func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
	}
	for _, c := range changes {
		write := s.client.UpdateDestination
		if c.From == 0 {
			write = s.client.CreateDestination
		} else if c.To == 0 {
			write = s.client.RemoveDestination
		}
		if err := write(s.spec(), s.destination(c.Address, c.To)); err != nil {
			return fmt.Errorf("master %s: %w", c.Address, err)
		}
	}
	return nil
}

func serviceAbsent(err error) bool {
	return errors.Is(err, errNoIPVS) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EAFNOSUPPORT)
}

// read returns nil when there is no such service.
func (s *ipvsService) read() (table.Table, error) {
	err := s.open()
	if err == nil {
		_, err = s.client.Service(s.spec())
	}
	if serviceAbsent(err) {
		return nil, nil
	}
	var list []ipvs.DestinationExtended
	if err == nil {
		list, err = s.destinations()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the IPVS service %s: %w", s.address, err)
	}
	have := table.Table{}
	for _, d := range list {
		have[d.Address] = roleOf(d.Destination)
	}
	return have, nil
}

func (s *ipvsService) remove() error {
	err := s.open()
	if err == nil {
		err = s.client.RemoveService(s.spec())
	}
	if err == nil || serviceAbsent(err) {
		return nil
	}
	return fmt.Errorf("cannot remove the IPVS service %s: %w", s.address, err)
}
