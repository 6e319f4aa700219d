package pki

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

// Token is what a service account token says of itself. Nothing of it is verified.
type Token struct {
	KeyID string
	// Pod reads NAMESPACE/NAME. It and PodUID are empty unless the token is bound to a pod.
	Pod, PodUID string
}

// ReadToken needs no signature. What is not a token says nothing.
func ReadToken(text string) (token Token) {
	var claims struct {
		Kid        string `json:"kid"`
		Kubernetes struct {
			Namespace string
			Pod       struct{ Name, UID string }
		} `json:"kubernetes.io"`
	}
	parts := append(strings.Split(text, "."), "")
	// The header comes last, so that the key's ID is its own.
	for _, part := range []string{parts[1], parts[0]} {
		data, err := base64.RawURLEncoding.DecodeString(part)
		if err != nil || json.Unmarshal(data, &claims) != nil {
			return token
		}
	}
	token.KeyID, token.PodUID = claims.Kid, claims.Kubernetes.Pod.UID
	if token.PodUID != "" {
		token.Pod = claims.Kubernetes.Namespace + "/" + claims.Kubernetes.Pod.Name
	}
	return token
}
