package spread

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/installer/installer/internal/relay"
	"github.com/installer/installer/runtime/internal/artifacts"
)

// patience is how long relay.sh may neither read nor answer. SSH notices a host that has gone, but not a script that hangs
// on a disk, and other hosts may be waiting for this one.
const patience = time.Minute

var (
	errParted    = errors.New("the hosts cannot reach each other")
	errNoProgram = errors.New("the program did not arrive whole")
)

// start runs relay.sh, gets it the program, and has that listen.
func (r *runner) start() error {
	pass, err := r.site.pass()
	if err != nil {
		return err
	}
	conn := r.connect()
	script := impatient{conn}
	var machine, client, installed string
	if _, err := fmt.Fscanln(script, &machine, &client, &installed); err != nil {
		return err
	}
	program, err := r.site.Program(r.life, map[string]artifacts.Arch{"x86_64": artifacts.AMD64, "aarch64": artifacts.ARM64}[machine])
	if err != nil {
		if r.life.Err() == nil {
			r.site.warn("this machine sends each host its own copy, since hosts lack the program with which they pass content on: %v", err)
		}
		return err
	}
	launch := func(order io.Reader) error {
		_, err := io.Copy(script, order)
		var answer string
		if err == nil {
			_, err = fmt.Fscanln(script, &answer)
		}
		if err == nil && answer != "relay" {
			return errNoProgram
		}
		if err == nil {
			r.client, err = relay.NewClient(r.life, conn)
		}
		if err == nil {
			r.address, err = r.client.Listen(r.life, pass, r.ip)
		}
		return err
	}
	fromHere := func() error {
		packed, err := program.Packed.Open()
		if err != nil {
			return err
		}
		defer packed.Close()
		return launch(io.MultiReader(strings.NewReader(fmt.Sprintln("here", program.SHA256, program.Packed.Size)), packed))
	}
	switch {
	case installed == program.SHA256:
		err = launch(strings.NewReader("installed\n"))
	case client != "bash":
		err = fromHere()
	default:
		err = r.transfer(program.SHA256, func(source *station) error {
			if source == nil && r.site.parted() {
				return errParted
			} else if source == nil {
				return fromHere()
			}
			err := launch(strings.NewReader(fmt.Sprintln("peer", program.SHA256, program.Size, source.address.Addr(), source.address.Port(), pass.Token)))
			if errors.Is(err, errNoProgram) {
				return relay.ErrUnreached
			}
			return err
		})
	}
	if err == nil {
		r.site.routes.found(&r.station, program.SHA256)
		r.started.Store(true)
	}
	return err
}

// connect gives the input and output of relay.sh. The end of the input ends the script, and the relay after it.
func (r *runner) connect() net.Conn {
	near, far := net.Pipe()
	session, abandon := context.WithCancel(context.WithoutCancel(r.life))
	context.AfterFunc(r.life, func() {
		near.Close()
		time.AfterFunc(farewell, abandon)
	})
	r.site.spawn(func() {
		defer abandon()
		err := r.shell.Stream(session, "relay", far, lenient{far}, artifacts.VIP.Paths()[0])
		r.stop(cmp.Or(err, errors.New("the relay has ended")))
	})
	return near
}

// lenient drops what the relay says after the installer has stopped listening, so that its end can be awaited.
type lenient struct{ io.Writer }

func (l lenient) Write(p []byte) (int, error) {
	_, _ = l.Writer.Write(p)
	return len(p), nil
}

// impatient gives each read and write a deadline, and leaves none behind for the relay, which has its pings.
type impatient struct{ conn net.Conn }

func (i impatient) Read(p []byte) (int, error)  { return i.bounded(i.conn.Read, p) }
func (i impatient) Write(p []byte) (int, error) { return i.bounded(i.conn.Write, p) }

func (i impatient) bounded(move func([]byte) (int, error), p []byte) (int, error) {
	_ = i.conn.SetDeadline(time.Now().Add(patience)) // If it fails, so does the move.
	n, err := move(p)
	_ = i.conn.SetDeadline(time.Time{})
	return n, err
}
