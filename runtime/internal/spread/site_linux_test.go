package spread

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/internal/relay"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/content"
	"github.com/installer/installer/templates"
)

// The test's own program is the one that relay.sh starts.
func TestMain(m *testing.M) {
	if slices.Equal(os.Args[1:], []string{"relay"}) {
		must(0, relay.Serve(context.Background(), os.Stdin, os.Stdout))
		return
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var ownProgram = sync.OnceValues(func() (plain, packed []byte) {
	plain = must(os.ReadFile("/proc/self/exe"))
	var out bytes.Buffer
	zipped := must(gzip.NewWriterLevel(&out, gzip.NoCompression))
	archive := tar.NewWriter(zipped)
	must(0, archive.WriteHeader(&tar.Header{Name: "program", Size: int64(len(plain))}))
	must(archive.Write(plain))
	must(0, errors.Join(archive.Close(), zipped.Close()))
	return plain, out.Bytes()
})

// machine is a host at an address of the loopback, on which the real script and the real relay run.
type machine struct {
	dir     string
	process atomic.Pointer[os.Process]
	// got is what its last script read, or its last file holds, and held where the relay had that file.
	got  []byte
	held string
}

func (m *machine) Stream(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, _ ...string) error {
	text := strings.NewReplacer(". ./lib.sh\n", "", "/usr/local/bin", m.dir, "/var/tmp", m.dir).Replace(templates.Text("scripts/" + script + ".sh"))
	cmd := exec.CommandContext(ctx, "sh", "-c", templates.Text("scripts/lib.sh")+text, script, filepath.Join(m.dir, "installed"))
	cmd.Stdout = stdout
	in := must(cmd.StdinPipe())
	if err := cmd.Start(); err != nil {
		return err
	}
	m.process.Store(cmd.Process)
	go func() {
		defer in.Close()
		_, _ = io.Copy(in, stdin)
	}()
	return cmd.Wait()
}

func (m *machine) Change(_ context.Context, _ string, stdin io.Reader, _ ...string) (err error) {
	m.got, err = io.ReadAll(stdin)
	return err
}

func (m *machine) ChangeFrom(_ context.Context, _, input string, _ ...string) (err error) {
	m.got, err = os.ReadFile(input)
	return err
}

func (m *machine) Upload(ctx context.Context, files ...remote.File) error {
	if m.held = files[0].OnHost; m.held != "" {
		return m.ChangeFrom(ctx, "", m.held)
	}
	file, err := files[0].Open()
	if err != nil {
		return err
	}
	return m.Change(ctx, "", file)
}

type lab struct {
	*Site
	t        *testing.T
	hosts    []Host
	machines []*machine
	data     []byte
	blob     content.Blob
	// copies and programs count what this machine has sent.
	copies, programs atomic.Int32
	warnings         []string
}

func counting(data []byte, count *atomic.Int32) content.Blob {
	return content.Blob{SHA256: checksum.Of(data), Size: int64(len(data)), Open: func() (io.ReadCloser, error) {
		count.Add(1)
		return io.NopCloser(bytes.NewReader(data)), nil
	}}
}

func newLab(t *testing.T, hosts int) *lab {
	l := &lab{t: t, data: make([]byte, worthRelaying)}
	must(rand.NewChaCha8([32]byte{}).Read(l.data))
	l.blob = counting(l.data, &l.copies)
	for i := range hosts {
		m, ip := &machine{dir: t.TempDir()}, netip.AddrFrom4([4]byte{127, 0, 7, byte(i + 1)})
		l.machines, l.hosts = append(l.machines, m), append(l.hosts, Host{ID: ip.String(), Label: fmt.Sprint("h", i), IP: ip, Shell: m})
	}
	plain, packed := ownProgram()
	program := artifacts.RelayProgram{SHA256: checksum.Of(plain), Size: int64(len(plain)), Packed: counting(packed, &l.programs)}
	log := logrus.New()
	log.SetOutput(t.Output())
	l.Site = New(t.Context(), Options{
		Receivers: hosts, Log: log, Warn: func(text string) { l.warnings = append(l.warnings, text) },
		Program: func(context.Context, artifacts.Arch) (artifacts.RelayProgram, error) { return program, nil },
	})
	t.Cleanup(l.Close)
	return l
}

func (l *lab) try(i int) error {
	return l.Upload(l.t.Context(), l.hosts[i], func(int64, int64) {}, content.File{Blob: l.blob, Path: filepath.Join(l.machines[i].dir, "not", "yet")})
}

// send fails unless these hosts get the blob.
func (l *lab) send(hosts ...int) {
	l.t.Helper()
	var group errgroup.Group
	for _, i := range hosts {
		group.Go(func() error {
			if err := l.try(i); err != nil || !bytes.Equal(l.machines[i].got, l.data) {
				return errors.Join(fmt.Errorf("host %d lacks the blob", i), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) sent(copies, programs int32) {
	l.t.Helper()
	if l.copies.Load() != copies || l.programs.Load() != programs {
		l.t.Errorf("this machine sent %d copies and %d programs, want %d and %d", l.copies.Load(), l.programs.Load(), copies, programs)
	}
}

func (l *lab) warned(about ...string) {
	l.t.Helper()
	if !slices.EqualFunc(l.warnings, about, strings.Contains) {
		l.t.Errorf("the warnings are %q, want %q", l.warnings, about)
	}
}

func TestHostsPassOnOneCopyAndKeepNoProcessPortOrFile(t *testing.T) {
	l := newLab(t, 5)
	l.send(0, 1, 2, 3, 4)
	l.sent(1, 1)
	l.warned()
	l.Close()
	for i, m := range l.machines {
		_, dialled := net.Dial("tcp", l.runner(l.hosts[i]).address.String())
		if left := must(os.ReadDir(m.dir)); len(left) > 0 || dialled == nil || !errors.Is(m.process.Load().Kill(), os.ErrProcessDone) {
			t.Errorf("host %d still has its relay, its port (%v) or %v", i, dialled, left)
		}
	}
}

func TestAScriptReadsTheSameStreamFromARelayAsOverSSH(t *testing.T) {
	l := newLab(t, 2)
	var small atomic.Int32
	stream := content.Stream{{Text: []byte("head")}, {Blob: l.blob}, {Blob: counting([]byte("small"), &small)}, {Blob: l.blob}, {Text: []byte("tail")}}
	for i, h := range l.hosts {
		must(0, l.Feed(t.Context(), h, func(int64, int64) {}, content.Input{Stream: stream, Folder: l.machines[i].dir}, "import"))
		if !bytes.Equal(l.machines[i].got, slices.Concat([]byte("head"), l.data, []byte("small"), l.data, []byte("tail"))) {
			t.Errorf("host %d read other bytes", i)
		}
	}
	l.sent(1, 1)
}

func TestASourceThatFailsIsPassedOver(t *testing.T) {
	for name, c := range map[string]struct {
		harm     func(*lab)
		programs int32
		warnings []string
	}{
		"it serves other bytes": {func(l *lab) { must(0, os.WriteFile(l.machines[0].held, make([]byte, len(l.data)), 0)) }, 1, []string{"h0 passed on"}},
		"it serves fewer":       {func(l *lab) { must(0, os.Truncate(l.machines[0].held, 5)) }, 1, []string{"h0 passed on"}},
		"it has died": {func(l *lab) {
			must(0, l.machines[0].process.Load().Kill())
			<-l.runner(l.hosts[0]).life.Done()
		}, 2, nil},
		"it cannot be reached": {func(l *lab) { l.runner(l.hosts[0]).address = netip.AddrPortFrom(l.hosts[0].IP, 1) }, 2, nil},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, 3)
			l.send(0)
			c.harm(l)
			l.send(1)
			l.send(2)
			l.sent(2, c.programs)
			l.warned(c.warnings...)
		})
	}
}

func TestAMemberServesWhatItKeepsUnlessThatIsDamaged(t *testing.T) {
	for copies, damaged := range []bool{false, true} {
		l := newLab(t, 2)
		l.Receivers, l.Members = 1, l.hosts[:1]
		plain, _ := ownProgram()
		kept, file := slices.Clone(l.data), filepath.Join(l.machines[0].dir, "kept")
		if damaged {
			kept[9]++
		}
		must(0, errors.Join(os.WriteFile(file, kept, 0o600), os.WriteFile(filepath.Join(l.machines[0].dir, "installed"), plain, 0o700)))
		l.blob.KeptAt = []string{file + ".absent", file}
		l.send(1)
		l.sent(int32(copies), 0)
		l.warned()
	}
}

func TestHostsThatCanHaveNoRelayAreServedOverSSH(t *testing.T) {
	t.Run("there is no program", func(t *testing.T) {
		l := newLab(t, 2)
		l.Program = func(context.Context, artifacts.Arch) (none artifacts.RelayProgram, _ error) {
			return none, errors.New("none is there")
		}
		l.send(0, 1)
		l.sent(2, 0)
		l.warned("none is there")
	})
	t.Run("the first cannot store it", func(t *testing.T) {
		l := newLab(t, 3)
		l.machines[0].dir = "/proc"
		l.send(0)
		l.send(1, 2)
		if l.copies.Load() != 2 || l.machines[0].held != "" {
			t.Errorf("%d copies were sent, and the first host got %q", l.copies.Load(), l.machines[0].held)
		}
	})
	t.Run("there is one host", func(t *testing.T) {
		l := newLab(t, 1)
		l.send(0)
		l.sent(1, 0)
	})
}

func TestAFaultOnThisMachineIsTheError(t *testing.T) {
	l, fault := newLab(t, 2), errors.New("the cache is damaged")
	l.blob.Open = func() (io.ReadCloser, error) {
		in, out := io.Pipe()
		out.CloseWithError(fault)
		return in, nil
	}
	if err := l.try(0); !errors.Is(err, fault) {
		t.Errorf("got %v", err)
	}
}

func TestARelayAnswersNobodyWithoutTheRunsPass(t *testing.T) {
	l := newLab(t, 2)
	l.send(0)
	address := l.runner(l.hosts[0]).address.String()
	ask := func(pass relay.Pass) (int64, error) {
		config := &tls.Config{InsecureSkipVerify: true}
		if pass.Key != nil {
			config.Certificates = []tls.Certificate{{Certificate: [][]byte{pass.Certificate}, PrivateKey: pass.Key}}
		}
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config}}).Get("https://" + address + "/v2/installer/blobs/sha256:" + l.blob.SHA256)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		return io.Copy(io.Discard, response.Body)
	}
	if size, err := ask(must(l.pass())); size != l.blob.Size {
		t.Fatalf("the run's own pass got %d bytes: %v", size, err)
	}
	for _, pass := range []relay.Pass{{}, must(relay.NewPass())} {
		conn := must(net.Dial("tcp", address))
		must(fmt.Fprintln(conn, pass.Token))
		program, _ := io.ReadAll(conn)
		conn.Close()
		if size, err := ask(pass); err == nil || len(program) > 0 {
			t.Errorf("a stranger got %d bytes of the blob, and %d of the program", size, len(program))
		}
	}
}

// hung is a host whose relay.sh says its first words, if any, and then does nothing.
type hung struct {
	*machine
	says string
}

func (h hung) Stream(ctx context.Context, _ string, _ io.Reader, stdout io.Writer, _ ...string) error {
	if h.says != "" {
		must(io.WriteString(stdout, h.says))
	}
	<-ctx.Done()
	return ctx.Err()
}

func TestAScriptThatHangsHoldsUpNoHostForGood(t *testing.T) {
	for _, says := range []string{"", "x86_64 bash -\n"} {
		synctest.Test(t, func(t *testing.T) {
			l := newLab(t, 2)
			for i, m := range l.machines {
				l.hosts[i].Shell = hung{m, says}
			}
			l.Members, l.blob.KeptAt = l.hosts[:1], []string{"/kept"}
			l.send(1)
		})
	}
}

func TestASourceIsNotBlamedWhenItsAddressLeadsElsewhere(t *testing.T) {
	l := newLab(t, 2)
	l.send(0)
	must(0, l.runner(l.hosts[1]).ready())
	l.runner(l.hosts[0]).address = l.runner(l.hosts[1]).address
	l.send(1)
	l.warned()
}

func TestWhatARelayHoldsIsNotSentAgainOnceTheHostsAreParted(t *testing.T) {
	l := newLab(t, 2)
	l.send(0)
	l.routes.retired = giveUpAfter
	l.send(0)
	l.sent(1, 1)
	l.warned("cannot reach each other")
}

func TestTheRestOfAProgramThatWasNotStoredIsNotReadAsOrders(t *testing.T) {
	var said strings.Builder
	err := (&machine{dir: t.TempDir()}).Stream(t.Context(), "relay", strings.NewReader("here sum 0\nrest\n"), &said)
	if err == nil || strings.Count(said.String(), "\n") != 1 {
		t.Errorf("the script said %q: %v", said.String(), err)
	}
}
