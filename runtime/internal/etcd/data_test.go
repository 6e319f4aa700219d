package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// sortedKeys answers range requests that have a limit.
type sortedKeys struct {
	clientv3.KV
	keys []string
}

func (s sortedKeys) Get(_ context.Context, from string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	request, page := clientv3.OpGet(from, options...), &clientv3.GetResponse{}
	if request.Limit() == 0 {
		return nil, errors.New("the request has no limit")
	}
	for _, key := range s.keys {
		if key < from || key >= string(request.RangeBytes()) {
			continue
		}
		page.More = len(page.Kvs) == int(request.Limit())
		if page.More {
			break
		}
		page.Kvs = append(page.Kvs, &mvccpb.KeyValue{Key: []byte(key)})
	}
	return page, nil
}

func TestEachVisitsEveryKeyOnceAcrossPages(t *testing.T) {
	for _, count := range []int{0, 1, pageSize, 2*pageSize + 1} {
		var want, got []string
		for i := range count {
			want = append(want, fmt.Sprintf("/secrets/%04d", i))
		}
		data := Data{kv: sortedKeys{keys: slices.Concat([]string{"/pods/a"}, want, []string{"/services/a"})}}
		err := data.Each(t.Context(), "/secrets/", func(key string, _ []byte) { got = append(got, key) })
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("of %d keys, got %d and %v", count, len(got), err)
		}
	}
}
