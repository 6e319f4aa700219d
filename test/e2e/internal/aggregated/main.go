// Command aggregated is an aggregated API server of the least patient kind: it reads the cluster's CA and the front proxy's
// only as it starts. It serves the group probe.lab.test on port 8443, to the front proxy alone.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
)

const account = "/var/run/secrets/kubernetes.io/serviceaccount/"

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func pool(text []byte) *x509.CertPool {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		log.Fatalf("%q holds no certificate", text)
	}
	return roots
}

func frontProxyCA() []byte {
	api := "https://" + net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	request := must(http.NewRequest(http.MethodGet, api+"/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication", nil))
	request.Header.Set("Authorization", "Bearer "+string(must(os.ReadFile(account+"token"))))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool(must(os.ReadFile(account + "ca.crt")))}}}
	response, err := client.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	var stored struct{ Data map[string]string }
	must(0, json.NewDecoder(response.Body).Decode(&stored))
	return []byte(stored.Data["requestheader-client-ca-file"])
}

func main() {
	routes := http.NewServeMux()
	routes.HandleFunc("/apis/probe.lab.test/v1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "probe.lab.test/v1", "resources": []}`) // Its caller may have gone.
	})
	server := httptest.NewUnstartedServer(routes)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: pool(frontProxyCA())}
	server.Listener = must(net.Listen("tcp", ":8443"))
	server.StartTLS()
	select {}
}
