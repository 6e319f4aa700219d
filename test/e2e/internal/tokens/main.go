// Command tokens stands beside a real registry in TestRegistries. It reads tls.crt, tls.key and login from its folder.
//
//	tokens serve ADDRESS MIRROR   hand out tokens at ADDRESS, and be a mirror at MIRROR that has nothing and asks for a login
//	tokens copy FROM TO           copy an image from the lab's mirror to the registry
package main

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type service struct {
	pair           tls.Certificate
	user, password string
}

func main() {
	pair, errPair := tls.LoadX509KeyPair("tls.crt", "tls.key")
	login, errLogin := os.ReadFile("login")
	if err := errors.Join(errPair, errLogin); err != nil || len(os.Args) != 4 {
		log.Fatalf("usage: tokens serve ADDRESS MIRROR | copy FROM TO: %v", err)
	}
	s := service{pair: pair}
	s.user, s.password, _ = strings.Cut(string(login), ":")
	act := s.serve
	if os.Args[1] == "copy" {
		act = s.copy
	}
	if err := act(os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func (s service) serve(address, mirror string) error {
	ended := make(chan error)
	for at, handler := range map[string]http.HandlerFunc{address: s.token, mirror: askForLogin} {
		server := &http.Server{Addr: at, Handler: handler, ReadHeaderTimeout: time.Minute}
		go func() { ended <- server.ListenAndServeTLS("tls.crt", "tls.key") }()
	}
	return <-ended
}

func askForLogin(w http.ResponseWriter, r *http.Request) {
	fmt.Printf("mirror login=%t\n", r.Header.Get("Authorization") != "")
	w.Header().Set("WWW-Authenticate", `Basic realm="mirror"`)
	w.WriteHeader(http.StatusUnauthorized)
}

type grant struct {
	Type    string   `json:"type"`
	Name    string   `json:"name"`
	Actions []string `json:"actions"`
}

type header struct {
	Algorithm string   `json:"alg"`
	Chain     [][]byte `json:"x5c"`
}

type claims struct {
	Issuer   string  `json:"iss"`
	Audience string  `json:"aud"`
	Expiry   int64   `json:"exp"`
	Access   []grant `json:"access"`
}

func encode[T header | claims](part T) string {
	data, _ := json.Marshal(part) // Both hold only strings and numbers.
	return base64.RawURLEncoding.EncodeToString(data)
}

// token does as Docker Hub: it refuses a wrong login, and answers none with a token that opens nothing private.
func (s service) token(w http.ResponseWriter, r *http.Request) {
	user, password, loggedIn := r.BasicAuth()
	program, _, _ := strings.Cut(r.UserAgent(), "/")
	fmt.Printf("token %s user=%s %s\n", program, user, strings.Join(r.URL.Query()["scope"], " "))
	if loggedIn && (user != s.user || password != s.password) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	c := claims{Issuer: "lab", Audience: "lab", Expiry: time.Now().Add(time.Hour).Unix()}
	for _, scope := range r.URL.Query()["scope"] {
		if parts := strings.Split(scope, ":"); loggedIn && len(parts) == 3 {
			c.Access = append(c.Access, grant{parts[0], parts[1], strings.Split(parts[2], ",")})
		}
	}
	text := encode(header{"ES256", s.pair.Certificate}) + "." + encode(c)
	sum := sha256.Sum256([]byte(text))
	a, b, err := ecdsa.Sign(rand.Reader, s.pair.PrivateKey.(*ecdsa.PrivateKey), sum[:])
	if err != nil {
		log.Fatal(err)
	}
	signature := append(a.FillBytes(make([]byte, 32)), b.FillBytes(make([]byte, 32))...)
	fmt.Fprintf(w, `{"token": "%s.%s"}`, text, base64.RawURLEncoding.EncodeToString(signature))
}

func (s service) copy(from, to string) error {
	source, errFrom := name.ParseReference(from, name.Insecure)
	target, errTo := name.ParseReference(to)
	if err := errors.Join(errFrom, errTo); err != nil {
		return err
	}
	image, err := remote.Image(source)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(s.pair.Leaf)
	return remote.Write(target, image, remote.WithAuth(&authn.Basic{Username: s.user, Password: s.password}),
		remote.WithTransport(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}))
}
