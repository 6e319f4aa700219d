package artifacts

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
)

// tunnelError is a proxy's answer to CONNECT, of which net/http would keep only the words.
type tunnelError struct{ statusError }

func (e tunnelError) Error() string { return "the proxy answers " + e.statusError.Error() }
func (e tunnelError) Unwrap() error { return e.statusError }

func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, answer *http.Response) error {
	if answer.StatusCode == http.StatusOK {
		return nil
	}
	return tunnelError{statusError(answer.StatusCode)}
}

// proxyAdvice is empty unless the proxy is known to be at fault.
func proxyAdvice(err error, host string) string {
	dial, _ := errors.AsType[*net.OpError](err)
	switch status := statusOf(err); {
	case status == http.StatusProxyAuthRequired, is[tunnelError](err) && status == http.StatusUnauthorized:
		return "the proxy wants another login: write HTTPS_PROXY and HTTP_PROXY as http://USER:PASSWORD@HOST:PORT, percent-encoded"
	case is[tunnelError](err) && status == http.StatusForbidden:
		return "have the proxy allow " + host + " and the servers that it redirects to, or add it to NO_PROXY, or name a mirror in artifacts.mirrors"
	case dial != nil && dial.Op == "proxyconnect":
		return "check the proxy in HTTPS_PROXY or HTTP_PROXY, or add " + host + " to NO_PROXY"
	}
	return ""
}
