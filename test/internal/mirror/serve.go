package mirror

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Mirror is a folder of shelves, or a list of such folders like PATH, of which the first that has a name serves it.
// It is read at each request, so a shelf added later is served at once.
type Mirror string

func (m Mirror) find(kind, name string) (string, bool) {
	if !fs.ValidPath(name) {
		return "", false
	}
	for _, folder := range filepath.SplitList(string(m)) {
		shelves, _ := os.ReadDir(folder)
		for _, shelf := range shelves {
			file := filepath.Join(folder, shelf.Name(), kind, name)
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				return file, true
			}
		}
	}
	return "", false
}

// Files serves https://HOST/PATH at /HOST/PATH.
func (m Mirror) Files() http.Handler {
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		file, ok := m.find("files", strings.TrimPrefix(r.URL.Path, "/"))
		if !ok {
			http.NotFound(w, r)
			return
		}
		http.ServeFile(w, r, file)
	})
}

var registryPath = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs)/([^/]+)$`)

// Registry serves the pull side of the OCI distribution API, with the image HOST/REPO as the repository HOST/REPO.
func (m Mirror) Registry() http.Handler {
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
		if strings.TrimSuffix(r.URL.Path, "/") == "/v2" {
			return
		}
		match := registryPath.FindStringSubmatch(r.URL.Path)
		if match == nil {
			refuse(w, "NAME_UNKNOWN")
			return
		}
		repository, isManifest, reference := match[1], match[2] == "manifests", match[3]
		digest, file, ok := m.resolve(repository, reference)
		mediaType, unknown := "application/octet-stream", "BLOB_UNKNOWN"
		if isManifest {
			mediaType, unknown = mediaTypeOf(file), "MANIFEST_UNKNOWN"
		}
		if !ok || mediaType == "" {
			refuse(w, unknown)
			return
		}
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Docker-Content-Digest", digest.String())
		http.ServeFile(w, r, file)
	})
}

func (m Mirror) resolve(repository, reference string) (digest v1.Hash, file string, ok bool) {
	if tag, tagged := m.find("tags", repository+"/"+reference); tagged {
		text, _ := os.ReadFile(tag)
		reference = string(text)
	}
	digest, err := v1.NewHash(reference)
	if err != nil {
		return digest, "", false
	}
	file, ok = m.find("blobs", digest.Hex)
	return digest, file, ok
}

// mediaTypeOf returns the type that a manifest declares, and nothing for any other blob.
func mediaTypeOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	var manifest struct{ MediaType string }
	if json.NewDecoder(file).Decode(&manifest) != nil {
		return ""
	}
	return manifest.MediaType
}

func refuse(w http.ResponseWriter, code string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusNotFound)
	fmt.Fprintf(w, `{"errors":[{"code":%q,"message":"not in the lab's mirror; see lab prepare"}]}`, code)
}

func readOnly(handler http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			http.Error(w, "the lab's mirror is read-only", http.StatusMethodNotAllowed)
			return
		}
		handler(w, r)
	})
}
