package chaos

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// planted is what the installer must neither touch nor tell.
type planted struct {
	*site
	// files has the fingerprint of each foreign file, and secrets a name for each text.
	files   map[Host]map[string]string
	secrets map[string]string
	links   int
}

func foreignFiles() []string {
	return []string{
		"/etc/kubernetes/foreign.txt", "/etc/cni/net.d/foreign.txt", "/opt/cni/bin/foreign", "/usr/local/bin/foreign",
		"/etc/containerd/foreign.txt", "/etc/systemd/system/foreign.txt", "/var/log/foreign.log", "/srv/foreign/data",
	}
}

// plantFiles begins a host's list afresh, as after a wipe of its disk.
func (p *planted) plantFiles(ctx context.Context, h Host) error {
	p.files[h] = map[string]string{}
	_, err := p.sh(ctx, h, `for file; do mkdir -p "${file%/*}" && echo precious >"$file"; done`, foreignFiles()...)
	for _, path := range foreignFiles() {
		p.note(h, path)
	}
	return err
}

func (p *planted) newPath(h Host) string {
	p.links++
	if h == operatorSide {
		return p.home(fmt.Sprint("foreign-", p.links))
	}
	return fmt.Sprint("/srv/foreign/linked-", p.links)
}

func (p *planted) note(h Host, path string) {
	if p.files[h] == nil {
		p.files[h] = map[string]string{}
	}
	p.files[h][path] = fingerprint(p.file(h, path))
}

// harmedFiles names each only once.
func (p *planted) harmedFiles() (harmed []string) {
	for h, files := range p.files {
		for path, was := range files {
			if now := fingerprint(p.file(h, path)); now != was {
				harmed = append(harmed, fmt.Sprintf("%s on %s was %s, and is %s", path, h, was, now))
				delete(files, path)
			}
		}
	}
	return harmed
}

// newSecret has the form of a bootstrap token's.
func (p *planted) newSecret(name string) string {
	text := strings.ToLower(rand.Text()[:16])
	p.secrets[text] = name
	p.secrets[base64.StdEncoding.EncodeToString([]byte(text))] = name + " in base64"
	return text
}

var (
	// A key's first line is much the same for all keys of a type.
	privateKey    = regexp.MustCompile(`PRIVATE KEY-----\n.*\n(.{40})`)
	encryptionKey = regexp.MustCompile(`secret"?: *"?([\w+/]{40})`)
	kubeconfigKey = regexp.MustCompile(`client-key-data: *\S{140}(\S{40})`)
)

// learnKeys adds the keys that the hosts hold now.
func (p *planted) learnKeys() {
	for _, h := range allHosts() {
		eachFile(p.file(h, "/etc/kubernetes"), func(path string, content []byte) {
			for _, pattern := range []*regexp.Regexp{privateKey, encryptionKey, kubeconfigKey} {
				for _, match := range pattern.FindAllSubmatch(content, -1) {
					p.secrets[string(match[1])] = fmt.Sprintf("the key in %s of %s", filepath.Base(path), h)
				}
			}
		})
	}
}

// leaks searches the files below these folders.
func (p *planted) leaks(folders ...string) (leaks []string) {
	for _, folder := range folders {
		eachFile(folder, func(path string, content []byte) {
			for text, name := range p.secrets {
				if bytes.Contains(content, []byte(text)) {
					leaks = append(leaks, fmt.Sprintf("%s is in %s", name, path))
					delete(p.secrets, text)
				}
			}
		})
	}
	return leaks
}

// eachFile passes over what goes while it walks, since hosts and commands run meanwhile.
func eachFile(folder string, visit func(path string, content []byte)) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			visit(path, content)
		}
		return nil
	})
}
