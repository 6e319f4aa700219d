package atrest

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"

	"golang.org/x/crypto/nacl/secretbox"
)

// encrypted starts every encrypted value. The method and the key's name follow, each closed by a colon.
const encrypted = "k8s:enc:"

// Opens says whether an API server could read a value that etcd holds under etcdKey, prefix and all.
// The resource is named as in the file, such as "secrets". A KMS value counts if its provider's name is configured.
func (c *Config) Opens(resource, etcdKey string, value []byte) bool {
	return opens(c.file.keysFor(parseResource(resource)), etcdKey, value)
}

func opens(keys []key, etcdKey string, value []byte) bool {
	for _, k := range keys {
		if k.method == identity && !bytes.HasPrefix(value, []byte(encrypted)) {
			return true
		}
		sealed, named := bytes.CutPrefix(value, []byte(encrypted+string(k.method)+":"+k.name+":"))
		if !named {
			continue
		}
		switch k.method {
		case kmsV1, kmsV2:
			return true
		case secretBox:
			if opensSecretbox(k.secret, sealed) {
				return true
			}
		case aesGCM:
			if opensGCM(k.secret, sealed, etcdKey) {
				return true
			}
		case aesCBC:
			// The API server stops at the first key that gives good padding, even if the rest is noise.
			if plain, padded := decryptCBC(k.secret, sealed); padded {
				return isObject(plain)
			}
		case identity:
		}
	}
	return false
}

func opensSecretbox(secret string, sealed []byte) bool {
	const nonceSize = 24
	if len(sealed) < nonceSize {
		return false
	}
	_, ok := secretbox.Open(nil, sealed[nonceSize:], (*[nonceSize]byte)(sealed), (*[32]byte)([]byte(secret)))
	return ok
}

func opensGCM(secret string, sealed []byte, etcdKey string) bool {
	block, err := aes.NewCipher([]byte(secret))
	if err != nil {
		return false
	}
	// This form expects the nonce in front of the ciphertext, where the API server puts it.
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err == nil {
		_, err = gcm.Open(nil, nil, sealed, []byte(etcdKey))
	}
	return err == nil
}

func decryptCBC(secret string, sealed []byte) (plain []byte, padded bool) {
	block, err := aes.NewCipher([]byte(secret))
	if err != nil || len(sealed) < 2*aes.BlockSize || len(sealed)%aes.BlockSize != 0 {
		return nil, false
	}
	plain = make([]byte, len(sealed)-aes.BlockSize)
	cipher.NewCBCDecrypter(block, sealed[:aes.BlockSize]).CryptBlocks(plain, sealed[aes.BlockSize:])
	padding := plain[len(plain)-1]
	plain, padded = bytes.CutSuffix(plain, bytes.Repeat([]byte{padding}, int(padding)))
	return plain, padded && padding > 0
}

// isObject knows the API server's storage formats: protobuf, CBOR and JSON.
func isObject(plain []byte) bool {
	return bytes.HasPrefix(plain, []byte("k8s\x00")) || bytes.HasPrefix(plain, []byte("\xd9\xd9\xf7")) ||
		bytes.HasPrefix(plain, []byte("{")) && json.Valid(plain)
}
