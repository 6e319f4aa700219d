// Command issuer is TestDocuments' identity provider and authorizing webhook. It reads tls.crt and tls.key from its folder.
//
//	issuer ADDRESS
//
// It publishes that key as the one that signs tokens. As a webhook it has no opinion of oidc:alice, and denies everyone else.
package main

import (
	"crypto/ecdsa"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	pair, err := tls.LoadX509KeyPair("tls.crt", "tls.key")
	if err != nil || len(os.Args) != 2 {
		log.Fatalf("usage: issuer ADDRESS: %v", err)
	}
	point, err := pair.PrivateKey.(*ecdsa.PrivateKey).PublicKey.Bytes()
	if err != nil {
		log.Fatal(err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, `{"issuer": "https://%s", "jwks_uri": "https://%[1]s/keys", "id_token_signing_alg_values_supported": ["ES256"]}`, os.Args[1])
	})
	routes.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		encode := base64.RawURLEncoding.EncodeToString
		answer(w, `{"keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "use": "sig", "x": %q, "y": %q}]}`, encode(point[1:33]), encode(point[33:]))
	})
	routes.HandleFunc("POST /authorize", authorize)
	server := &http.Server{Addr: os.Args[1], Handler: routes, ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServeTLS("tls.crt", "tls.key"))
}

func authorize(w http.ResponseWriter, r *http.Request) {
	var review struct{ Spec struct{ User string } }
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	fmt.Println(review.Spec.User)
	answer(w, `{"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "status": {"allowed": false, "denied": %t, "reason": "the webhook says so"}}`,
		review.Spec.User != "oidc:alice")
}

func answer(w http.ResponseWriter, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, format, args...)
}
