package lab

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"os"

	"golang.org/x/crypto/ssh"
)

// key is an SSH key pair.
type key struct {
	ssh.Signer
	pem string
}

func (k key) public() string { return string(ssh.MarshalAuthorizedKey(k.PublicKey())) }

// keyAt reads the key in a file, which it makes first if there is none.
func keyAt(path string) (key, error) {
	if !exists(path) {
		_, private, err := ed25519.GenerateKey(nil)
		if err != nil {
			return key{}, err
		}
		block, err := ssh.MarshalPrivateKey(private, "lab")
		if err != nil {
			return key{}, err
		}
		if err := writeFiles("/", file{path, string(pem.EncodeToMemory(block)), 0o600}); err != nil {
			return key{}, err
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return key{}, err
	}
	signer, err := ssh.ParsePrivateKey(text)
	return key{signer, string(text)}, err
}

// The lab keeps its own copies of the keys, because scenarios change the operator's folder and the hosts' disks.
func (s Site) operatorKey() (key, error)   { return keyAt(s.path("operator-key")) }
func (s Site) hostKey(h Host) (key, error) { return keyAt(s.hostPath(h, "host-key")) }

// productUUID belongs to the hardware, so it outlasts a wipe.
func (h Host) productUUID() string {
	sum := sha256.Sum256([]byte(h.String()))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// identity returns the files that make a fresh disk this host's.
func (s Site) identity(h Host) ([]file, error) {
	operator, err := s.operatorKey()
	if err != nil {
		return nil, err
	}
	own, err := s.hostKey(h)
	if err != nil {
		return nil, err
	}
	machineID := make([]byte, 16)
	if _, err := rand.Read(machineID); err != nil {
		return nil, err
	}
	return []file{
		{"etc/hostname", h.String() + "\n", 0o644},
		{"etc/hosts", fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", h.IP(), h), 0o644},
		{"etc/resolv.conf", "nameserver " + gateway + "\n", 0o644},
		{"etc/machine-id", fmt.Sprintf("%x\n", machineID), 0o444},
		{"etc/ssh/ssh_host_ed25519_key", own.pem, 0o600},
		{"etc/ssh/ssh_host_ed25519_key.pub", own.public(), 0o644},
		{"root/.ssh/authorized_keys", operator.public(), 0o600},
	}, nil
}

func masked(units ...string) (files []file) {
	// Timers would change a host behind a test's back.
	timers := []string{"apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer", "fstrim.timer"}
	for _, unit := range append(timers, units...) {
		files = append(files, file{"etc/systemd/system/" + unit, "/dev/null", os.ModeSymlink})
	}
	return files
}
