package atrest

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"testing"

	"golang.org/x/crypto/nacl/secretbox"
)

// seal stores an object as an API server does.
func seal(k key, etcdKey string, serial uint32) []byte {
	object := []byte("k8s\x00an object of some length")
	var nonce [24]byte
	binary.BigEndian.PutUint32(nonce[:], serial)
	value := []byte(encrypted + string(k.method) + ":" + k.name + ":")
	block, _ := aes.NewCipher([]byte(k.secret))
	switch k.method {
	case identity:
		return object
	case secretBox:
		return secretbox.Seal(append(value, nonce[:]...), object, &nonce, (*[32]byte)([]byte(k.secret)))
	case aesGCM:
		gcm, _ := cipher.NewGCM(block)
		return gcm.Seal(append(value, nonce[:12]...), nonce[:12], object, []byte(etcdKey))
	case aesCBC:
		padding := aes.BlockSize - len(object)%aes.BlockSize
		object = append(object, bytes.Repeat([]byte{byte(padding)}, padding)...)
		cipher.NewCBCEncrypter(block, nonce[:16]).CryptBlocks(object, object)
		return append(append(value, nonce[:16]...), object...)
	}
	return append(value, "opaque"...)
}

func TestOpensNeedsTheMethodTheNameAndTheSecret(t *testing.T) {
	config := mustParse(t, fileOf(ruleOf("secrets", boxA, keyed("aesgcm", "g", "g"), keyed("aescbc", "c", "c"), vault)))
	for _, k := range config.file.keysFor(resource{name: "secrets"}) {
		value := seal(k, "/k", 0)
		if !config.Opens("secrets", "/k", value) || config.Opens("configmaps", "/k", value) {
			t.Errorf("%s: it must open for secrets alone", k.method)
		}
		if config.Opens("secrets", "/k", seal(key{method: k.method, name: "other", secret: k.secret}, "/k", 0)) {
			t.Errorf("%s: opened under another name", k.method)
		}
		if k.plugin != nil {
			continue
		}
		if moved := config.Opens("secrets", "/moved", value); moved == (k.method == aesGCM) {
			t.Errorf("%s: opened under another etcd key: %t", k.method, moved)
		}
		for size := range value {
			if config.Opens("secrets", "/k", value[:size]) {
				t.Errorf("%s: opened its first %d bytes", k.method, size)
			}
		}
		// Enough for a wrong CBC key to give good padding several times.
		for serial := range uint32(2000) {
			object := seal(key{method: k.method, name: k.name, secret: secret("z")}, "/k", serial)
			if config.Opens("secrets", "/k", object) {
				t.Fatalf("%s: opened with another secret", k.method)
			}
		}
	}
}

func TestAnUnencryptedValueNeedsIdentityOrNoRule(t *testing.T) {
	value, strict := seal(key{method: identity}, "/k", 0), mustParse(t, fileOf(ruleOf("secrets", boxA)))
	if !mustParse(t, usual).Opens("secrets", "/k", value) || strict.Opens("secrets", "/k", value) || !strict.Opens("pods", "/k", value) {
		t.Error("it was misjudged")
	}
}
