package remote

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func needBash(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("SKIPPED: needs bash")
	}
}

func fileOf(path string, data []byte) File {
	return File{
		Path: path, Mode: 0o640, Size: int64(len(data)), SHA256: fmt.Sprintf("%x", sha256.Sum256(data)),
		Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil },
	}
}

func eachWayToUpload(t *testing.T, test func(*world, *server, *Host)) {
	if err := exec.Command("dd", "count=0", "iflag=fullblock,count_bytes").Run(); err != nil {
		t.Skip("SKIPPED: needs the dd of a Linux host")
	}
	for _, way := range []string{"sftp-server", "nothing"} {
		t.Run("with "+way, func(t *testing.T) {
			w := newWorld(t)
			s := w.serve(&server{startUp: "echo motd; umask 077"})
			h := w.host(s)
			h.dialer.sftpServers = w.home
			w.ok(os.Symlink(must(os.Executable()), filepath.Join(w.home, way)))
			test(w, s, h)
		})
	}
}

func TestFilesArriveWholeInOneSession(t *testing.T) {
	eachWayToUpload(t, func(w *world, s *server, h *Host) {
		folder := filepath.Join(w.TempDir(), "new", awkward+"\n")
		var files []File
		for _, size := range []int{0, 1, sftpPacket, 3<<20 + 1, 7} {
			files = append(files, fileOf(fmt.Sprint(folder, "/-", size), noise(size)))
		}
		var sent int64
		files[3].Progress = func(n int64) { sent = n }
		w.ok(h.Upload(w.Context(), files...))
		for _, f := range files {
			if !bytes.Equal(must(os.ReadFile(f.Path)), noise(int(f.Size))) || must(os.Stat(f.Path)).Mode() != 0o640 {
				w.Errorf("%q is wrong", f.Path)
			}
		}
		if entries := must(os.ReadDir(folder)); len(entries) != len(files) || sent != files[3].Size || must(os.Stat(folder)).Mode().Perm() != 0o755 {
			w.Errorf("the folder holds %v, and progress ended at %d", entries, sent)
		}
		w.count("sessions", &s.execs, 1)
	})
}

func TestALargeFileArrivesWholeHoweverManySessionsThereAre(t *testing.T) {
	data := noise(stripedFile + 12345)
	for _, sessions := range []int32{1, 10} {
		w := newWorld(t)
		s := w.serve(&server{maxSessions: sessions})
		h := w.host(s)
		h.dialer.sftpServers = w.home
		w.ok(os.Symlink(must(os.Executable()), filepath.Join(w.home, "sftp-server")))
		file := fileOf(filepath.Join(w.home, "large"), data)
		if sessions > 1 {
			// Holding the content back gives the further sessions all the time that they may take to start.
			started := time.Now()
			file.Progress = func(int64) {
				for s.execs.Load() <= spareStripes && time.Since(started) < starvation {
					time.Sleep(time.Millisecond)
				}
			}
		}
		w.ok(h.Upload(w.Context(), file))
		if !bytes.Equal(must(os.ReadFile(file.Path)), data) {
			t.Errorf("with %d sessions, the file differs", sessions)
		}
		if striped := s.execs.Load() > 1; sessions > 1 && !striped {
			t.Error("no further session was used")
		}
		file.Size++
		w.wantErr(h.Upload(w.Context(), file), nil, "ended after")
		if sessions > 1 {
			w.count("connections", &s.connections, 1)
		}
	}
}

func TestAFailedUploadChangesNoFile(t *testing.T) {
	eachWayToUpload(t, func(w *world, _ *server, h *Host) {
		kept := w.write("up/kept", "old")
		for word, spoil := range map[string]func(*File){
			"SHA-256":        func(f *File) { f.SHA256 = strings.Repeat("0", 64) },
			"ended after":    func(f *File) { f.Size++ },
			"longer than":    func(f *File) { f.Size-- },
			"is a folder":    func(f *File) { f.Path = w.home },
			"mkdir":          func(f *File) { f.Path = kept + "/below/it" },
			"absolute":       func(f *File) { f.Path = "relative" },
			"does not exist": func(f *File) { f.Open = func() (io.ReadCloser, error) { return nil, fs.ErrNotExist } },
		} {
			bad := fileOf(kept+"2", noise(200<<10))
			spoil(&bad)
			w.wantErr(h.Upload(w.Context(), fileOf(kept, []byte("new")), bad), nil, word)
			if entries := must(os.ReadDir(filepath.Dir(kept))); len(entries) != 1 || string(must(os.ReadFile(kept))) != "old" {
				w.Fatalf("%s: the folder holds %v", word, entries)
			}
		}
	})
}

func TestHTTPSWorksFromTheHostWithOrWithoutForwarding(t *testing.T) {
	needBash(t)
	data := noise(1 << 20)
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) }))
	web.EnableHTTP2 = true
	web.StartTLS()
	defer web.Close()
	for _, s := range []*server{{}, {noForwarding: true, maxSessions: 1}} {
		w := newWorld(t)
		h := w.host(w.serve(s))
		transport := web.Client().Transport.(*http.Transport).Clone()
		transport.DialContext = h.DialContext
		response, err := (&http.Client{Transport: transport}).Post(web.URL, "", bytes.NewReader(data))
		w.ok(err)
		if !bytes.Equal(must(io.ReadAll(response.Body)), data) {
			t.Error("the echo differs")
		}
		w.ok(response.Body.Close())
		w.ok(h.Run(t.Context(), sh("true")))

		conn := must(h.DialContext(t.Context(), "tcp", web.Listener.Addr().String()))
		w.ok(conn.SetDeadline(time.Unix(1, 0)))
		_, err = conn.Read(make([]byte, 1))
		w.wantErr(err, os.ErrDeadlineExceeded)
		w.ok(conn.Close())

		// The local end of a connection is a port that is ours, and that nothing listens on.
		own := must(net.Dial("tcp", web.Listener.Addr().String()))
		_, err = h.DialContext(t.Context(), "tcp", own.LocalAddr().String())
		w.wantErr(err, nil, "refused")
		if errors.Is(err, ErrUnreachable) {
			t.Errorf("a closed port passed for a lost host: %v", err)
		}
		w.ok(own.Close())
	}
}
