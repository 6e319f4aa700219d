// Command client calls the API from a lab host at intervals, each time on a new connection, until its input ends.
//
//	client INTERVAL URL CA_FILE             gets /readyz
//	client INTERVAL URL CA_FILE TOKEN_FILE  creates the ConfigMaps write-1, write-2 ..., or $NAME-1 ...
//
// For each call it prints "NUMBER MILLISECONDS ok", or the error in place of ok.
// Like client-go, it reads the CA once, and the token once a minute.
package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

func main() {
	if len(os.Args) != 4 && len(os.Args) != 5 {
		log.Fatal("usage: client INTERVAL URL CA_FILE [TOKEN_FILE]")
	}
	interval, err := time.ParseDuration(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	c := caller{url: os.Args[2]}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(read(os.Args[3])) {
		log.Fatalf("%s holds no certificate", os.Args[3])
	}
	// The key exchange is one that an emulated CPU can afford at this rate.
	config := &tls.Config{RootCAs: roots, CurvePreferences: []tls.CurveID{tls.X25519}}
	c.client = http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	if len(os.Args) == 5 {
		load := func() { c.token.Store(new(strings.TrimSpace(string(read(os.Args[4]))))) }
		load()
		go func() {
			for range time.Tick(time.Minute) {
				load()
			}
		}()
	}
	go func() {
		number := 0
		for range time.Tick(interval) {
			number++
			go c.report(number)
		}
	}()
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		log.Fatal(err)
	}
}

func read(path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	return data
}

type caller struct {
	client http.Client
	url    string
	token  atomic.Pointer[string]
}

func (c *caller) report(number int) {
	began, outcome := time.Now(), "ok"
	if err := c.call(number); err != nil {
		outcome = err.Error()
	}
	fmt.Println(number, time.Since(began).Milliseconds(), outcome)
}

func (c *caller) call(number int) error {
	method, path, body, want := http.MethodGet, "/readyz", "", http.StatusOK
	token := c.token.Load()
	if token != nil {
		method, path, want = http.MethodPost, "/api/v1/namespaces/default/configmaps", http.StatusCreated
		body = fmt.Sprintf(`{"metadata":{"name":"%s-%d"}}`, cmp.Or(os.Getenv("NAME"), "write"), number)
	}
	request, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	if token != nil {
		request.Header.Set("Authorization", "Bearer "+*token)
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != want {
		return fmt.Errorf("status %s", response.Status)
	}
	return nil
}
