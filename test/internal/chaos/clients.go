package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

const secrets = "/api/v1/namespaces/chaos/secrets"

// registers are the Secrets that clients read and write. Each starts with firstValue.
func registers() []string { return []string{"a", "b", "c"} }

const firstValue = "first"

// secret is a manifest. With a version, it replaces only that version.
func secret(name, version, value string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":%q},"stringData":{"value":%q}}`, name, version, value)
}

// runClients has a client on each host call the API until ctx ends: its own server if it has one, or else the virtual IP.
func runClients(ctx context.Context, i inspector, h *history) {
	var clients sync.WaitGroup
	for _, host := range allHosts() {
		clients.Go(func() {
			servers := []endpoint{i.apiServer(host), i.virtualIP(host)}
			for ctx.Err() == nil {
				if err := swap(ctx, servers[0], h, fmt.Sprint(host, "-", time.Now().UnixNano())); err != nil {
					servers[0], servers[1] = servers[1], servers[0]
				}
				sleep(ctx, 400*time.Millisecond)
			}
		})
	}
	clients.Wait()
}

// swap reads a register, and replaces what it read. A write that was lost is therefore seen before another hides it.
func swap(ctx context.Context, api endpoint, h *history, value string) error {
	key, began := registers()[rand.IntN(len(registers()))], time.Now()
	old, err := decoded[object](api.get(ctx, secrets+"/"+key))
	if hasStatus(err, http.StatusNotFound) {
		h.add(event{key: key, began: began, ended: time.Now(), saw: "nothing"})
	}
	if err != nil {
		return err
	}
	seen := string(old.Data.Value)
	h.add(event{key: key, began: began, ended: time.Now(), saw: seen})
	began = time.Now()
	_, err = api.call(ctx, http.MethodPut, secrets+"/"+key, secret(key, old.Metadata.ResourceVersion, value))
	h.add(event{key: key, began: began, ended: time.Now(), saw: seen, wrote: value, unsure: err != nil})
	if hasStatus(err, http.StatusConflict) {
		return nil
	}
	return err
}

func hasStatus(err error, code int) bool {
	answer, answered := errors.AsType[refusal](err)
	return answered && answer.code == code
}
