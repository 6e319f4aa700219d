package addon

import (
	"net/http"
	"net/http/httptest"
	"testing"

	admission "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
)

func TestAnyAnswerOfAWebhookWillDoInWhateverForm(t *testing.T) {
	for code, answers := range map[int]bool{200: true, 400: true, 404: true, 405: true, 500: true, 502: false, 503: false, 504: false} {
		for _, kind := range []string{"text/plain; charset=utf-8", "text/html", "application/json"} {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", kind)
				w.WriteHeader(code)
				_, _ = w.Write([]byte("no review"))
			}))
			c, err := Connect(&rest.Config{Host: server.URL})
			if err == nil {
				err = c.serviceAnswers(t.Context(), &admission.ServiceReference{Namespace: "a", Name: "b"}, 443)
			}
			if server.Close(); (err == nil) != answers {
				t.Errorf("%d as %s gives %v", code, kind, err)
			}
		}
	}
}

func TestAnAPIServiceIsReadyOnlyOnceItIsAvailable(t *testing.T) {
	for status, want := range map[string]string{
		`{}`: "it is not available yet",
		`{"conditions": [{"type": "Available", "status": "False", "message": "no endpoints"}]}`: "it is not available: no endpoints",
		`{"conditions": [{"type": "Available", "status": "True"}]}`:                             "",
	} {
		var live unstructured.Unstructured
		if err := live.UnmarshalJSON([]byte(`{"kind": "APIService", "status": ` + status + `}`)); err != nil {
			t.Fatal(err)
		}
		if err := available(&live); (err == nil) != (want == "") || err != nil && err.Error() != want {
			t.Errorf("%s gives %v, want %q", status, err, want)
		}
	}
}
