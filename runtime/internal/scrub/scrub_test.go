package scrub

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// secrets gives texts, and what must become of them. In the second, § is a Mark.
func secrets() [][2]string {
	return [][2]string{
		{"password: hunter2\nuser: a", "password: §\nuser: a"},
		{"  - password: two words\r\n    user: a", "  - password: §\r\n    user: a"},
		{"password: 'it''s' # note", "password: '§' # note"},
		{"password: |\n  one\n\n  two\nuser: a", "password: |\n  §\n\n  §\nuser: a"},
		{"password:\n  hunter2\nuser: a", "password:\n  §\nuser: a"},
		{"password: \"one\n  two\"\nuser: a", "password: \"§\n  §\nuser: a"},
		{"10:00 F token: >-\n10:00 F   hunter2\n10:00 F user: a", "10:00 F token: >-\n10:00 F   §\n10:00 F user: a"},
		{`{"user":"a","Password":"a\"b\\","port":1}`, `{"user":"a","Password":"§","port":1}`},
		{`msg="got {\"token\":\"a\\\"b\",\"n\":1}"`, `msg="got {\"token\":\"§\",\"n\":1}"`},
		{`{"auths":{"r":{"auth":"YTpi"}}}`, `{"auths":{"r":{"auth":"§"}}}`},
		{"password = 'a b'\nidentitytoken = \"\"\"\nab\n\"\"\"", "password = '§'\nidentitytoken = \"\"\"§\"\"\""},
		{"Authorization = ['Custom a b']\nx = 1", "Authorization = §\nx = 1"},
		{"Authorization = [\n'Custom a',\n]\nx = 1", "Authorization = §\nx = 1"},
		{"DB_PASS=a b\nexport AWS_SECRET_ACCESS_KEY=c d\nA=b", "DB_PASS=§\nexport AWS_SECRET_ACCESS_KEY=§\nA=b"},
		{"PASSWORD={a!b\nPASSWORD2='a'\\''b'", "PASSWORD=§\nPASSWORD2='§'"},
		{`Environment="API_TOKEN=a b" "A=b"`, `Environment="API_TOKEN=§" "A=b"`},
		{"run --password=hunter2 --token abc --certificate-key 0a1b -v", "run --password=§ --token § --certificate-key § -v"},
		{"- --password\n- a b\n- --v=2", "- --password\n- §\n- --v=2"},
		{`["--token", "abc", "--v"]`, `["--token", "§", "--v"]`},
		{"- name: DB_PASSWORD\n  value: a b\n- name: A\n  value: b", "- name: DB_PASSWORD\n  value: §\n- name: A\n  value: b"},
		{"- value: a b\n  name: DB_PASSWORD\n", "- value: §\n  name: DB_PASSWORD\n"},
		{`[{"name":"API_KEY","value":"abc"},{"name":"A","value":"b"}]`, `[{"name":"API_KEY","value":"§"},{"name":"A","value":"b"}]`},
		{"EnvVar{Name:TOKEN,Value:a b,ValueFrom:nil,} failed", "EnvVar{Name:TOKEN,Value:§,ValueFrom:nil,} failed"},
		{`HTTPS_PROXY="http://ops:p@ss/w@proxy:3128"`, `HTTPS_PROXY="http://ops:§@proxy:3128"`},
		{"via redis://:1234@db and https://ghp_0123456789abcdefghij@git/x", "via redis://:§@db and https://§@git/x"},
		{"GET /x?access_token=abc HTTP/1.1", "GET /x?access_token=§ HTTP/1.1"},
		{"via https://t0k+n@mirror and http://abc:@proxy for docker-pullable://nginx@sha256:0a", "via https://§@mirror and http://§:@proxy for docker-pullable://nginx@sha256:0a"},
		{"curl -u ops:hunter2 https://x", "curl -u ops:§ https://x"},
		{"> Proxy-Authorization: Digest a, b\n> Host: x", "> Proxy-Authorization: §\n> Host: x"},
		{"sent Bearer abcdefgh12 and Basic YTpiYw== too", "sent Bearer § and Basic § too"},
		{"join abcdef.0123456789abcdef now", "join § now"},
		{"got eyJhbGciOiJFUzI1NiJ9.eyJzdWIiOiJhIn0.c2ln-_ back", "got § back"},
		{"site:$2a$10$" + strings.Repeat("a", 53), "site:§"},
		{`- {name: key1, secret: "c2VjcmV0Cg=="}`, `- {name: key1, secret: "§"}`},
		{"    client-key-data: YWJj\n", "    client-key-data: §\n"},
		{"blob " + encode(`{"auths":{"r":{"password":"hunter2"}}}`) + " end", "blob § end"},
	}
}

func TestSecretsGoAndWhatIsAroundThemStays(t *testing.T) {
	for _, c := range secrets() {
		if got, want := new(Scrubber).Text(c[0]), strings.ReplaceAll(c[1], "§", Mark); got != want {
			t.Errorf("%q:\n got %q\nwant %q", c[0], got, want)
		}
	}
}

func TestWhatADiagnosisNeedsStays(t *testing.T) {
	for _, text := range []string{
		"- --token-auth-file=/etc/tokens.csv\n- --kubelet-client-key=/etc/kubernetes/pki/a.key\n- --enable-bootstrap-token-auth=true",
		"- --authorization-mode=Node,RBAC\n- --client-cert-auth=true",
		"authorization:\n  mode: Webhook\nsecret:\n  secretName: a\nimagePullSecrets:\n- name: a\nautomountServiceAccountToken: false",
		"password: {file: /site/password}\nsudoPassword:\n  prompt: true",
		"- name: TOKEN\n  valueFrom: {}\n- key: node-role.kubernetes.io/control-plane",
		"open /var/run/secrets/kubernetes.io/serviceaccount/token: no such file or directory",
		"invalid bearer token, Basic authentication failed",
		"pull https://registry.example.com:5000/app@sha256:" + strings.Repeat("0a", 32) + " from https://[2001:db8::1]:5000/a@b",
		"event kube-system/app-abcdef.17a2b3c4d5e6f7a8",
		"-----BEGIN CERTIFICATE-----\n" + encode(strings.Repeat("\x30\x82public", 6)) + "\n-----END CERTIFICATE-----",
	} {
		if got := new(Scrubber).Text(text); got != text {
			t.Errorf("%q became\n%q", text, got)
		}
	}
}

func wrap(text string, width int, prefix string) string {
	return regexp.MustCompile(".{1,"+strconv.Itoa(width)+"}").ReplaceAllString(text, prefix+"$0\n")
}

func keys() map[string]string {
	elliptic := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	factors := must(rsa.GenerateKey(rand.Reader, 2048))
	save := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return map[string]string{
		"SEC 1":   save("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(elliptic))),
		"PKCS #1": save("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(factors)),
		"PKCS #8": save("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(factors))),
		"Ed25519": save("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed([]byte(rand.Text()+"123456"))))),
	}
}

func TestNoPieceOfAKeySurvivesHoweverItIsWritten(t *testing.T) {
	const prefix = "2030-01-01T00:00:00Z stdout F "
	pieces := regexp.MustCompile(`[A-Za-z0-9+/]{12,}`)
	for kind, key := range keys() {
		lines := strings.SplitAfter(strings.TrimSpace(key), "\n")
		body := strings.Join(lines[1:len(lines)-1], "")
		for form, text := range map[string]string{
			"plain":                  key,
			"CRLF":                   strings.ReplaceAll(key, "\n", "\r\n"),
			"in JSON":                string(must(json.Marshal(key))),
			"on one line":            strings.ReplaceAll(key, "\n", " "),
			"in a log":               prefix + strings.Join(lines, prefix),
			"with its start cut":     prefix + strings.Join(lines[2:], prefix),
			"with its end cut":       prefix + strings.Join(lines[:len(lines)-1], prefix),
			"with no markers":        body,
			"with none, in JSON":     string(must(json.Marshal(body))),
			"in base64":              "data=" + encode(key),
			"in base64, shifted":     "/x" + encode("a"+key),
			"in base64 twice":        encode("data: " + encode(key)),
			"in wrapped base64":      wrap(encode(key), 76, "    "),
			"in base64 in a log":     wrap(encode(key), 64, prefix),
			"in base64, start cut":   wrap(encode(key)[77:], 76, prefix),
			"in wrapped base64 JSON": string(must(json.Marshal(wrap(encode(key), 76, "")))),
		} {
			got := new(Scrubber).Text("before.\n" + text + "\nafter.")
			if left := pieces.FindString(got); left != "" || !strings.HasPrefix(got, "before.") || !strings.HasSuffix(got, "after.") {
				t.Errorf("%s %s: got\n%s", kind, form, got)
			}
		}
	}
}

func TestKnownValuesGoWhereverTheyStand(t *testing.T) {
	const password = `p@ss "w<rd"/1`
	var s Scrubber
	s.Know(password, "", "ab")
	s.Learn("proxy: http://ops:from%2Furl@proxy\nsecret: short")
	for _, form := range []string{
		password, strconv.Quote(password), string(must(json.Marshal(password))), strconv.Quote(strconv.Quote(password)),
		url.QueryEscape(password), encode(password), encode("a:" + password), encode("abc:" + password), "from/url", "ab",
	} {
		if got := s.Text("it said " + form + " twice"); !regexp.MustCompile(`^it said \S{0,7}\[removed\]\S{0,4} twice$`).MatchString(got) {
			t.Errorf("%s became %q", form, got)
		}
	}
	if text := "about a short table"; s.Text(text) != text {
		t.Errorf("got %q", s.Text(text))
	}
	key := keys()["PKCS #1"]
	s.Learn(key)
	if got := s.Text("one line: " + strings.Split(key, "\n")[9]); got != "one line: "+Mark {
		t.Errorf("got %q", got)
	}
}

// hidesNothing puts secrets between two texts, which must not keep them from being found.
func hidesNothing(t rapid.TB, before, after string) {
	const secret = "Zq7Zq7Zq7Zq7"
	var plain, knowing Scrubber
	knowing.Know(secret)
	if got := knowing.Text(before + secret + after); strings.Contains(got, secret) {
		t.Errorf("the known value is in %q", got)
	}
	for _, line := range []string{
		"password: §", `{"token":"§"}`, "x --password § y", "http://a:§@b", "Authorization: Bearer §",
		"-----BEGIN EC PRIVATE KEY-----\n§\n-----END EC PRIVATE KEY-----",
	} {
		if got := plain.Text(before + "\n" + strings.ReplaceAll(line, "§", secret) + "\n" + after); strings.Contains(got, secret) {
			t.Errorf("the secret is in %q", got)
		}
	}
	plain.Learn(before + after)
}

func TestNoJumbleOfSyntaxHidesASecret(t *testing.T) {
	jumble := rapid.SliceOfN(rapid.SampledFrom([]string{
		"password", "--token", "value", "name", "_key", ":", ": ", "=", " ", "\n", "\r", "\\", "\\n", `"`, "'", `"""`, "[", "]", "{", "|", "- ", ",", ".", "@",
		"://", ",ValueFrom:", "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----", strings.Repeat("QUJD", 11), encode("password: hunter2."),
	}), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		hidesNothing(t, strings.Join(jumble.Draw(t, "before"), ""), strings.Join(jumble.Draw(t, "after"), ""))
	})
}

func FuzzText(f *testing.F) {
	for _, c := range secrets() {
		f.Add(c[0], c[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		if !strings.Contains(before+after, "Zq7") {
			hidesNothing(t, before, after)
		}
	})
}

func BenchmarkText(b *testing.B) {
	text := strings.Repeat(`2030-01-01T00:00:00+0000 n1 kubelet[812]: E0101 00:00:00.123456 812 pod_workers.go:1324] "Error syncing pod" `+
		`err="failed to fetch token: refused" pod="kube-system/coredns-66bc5c9577-abcde" containerID="`+strings.Repeat("0a1b", 16)+"\"\n", 4000)
	var s Scrubber
	s.Learn(keys()["PKCS #1"])
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		s.Text(text)
	}
}
