package lists

import "slices"

// Set gives a test of whether an item is among these, which takes no longer for many than for few.
func Set[T comparable](items []T) (has func(T) bool) {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return func(item T) bool { return set[item] }
}

// GroupBy gives the items by their key, each group in the items' order.
func GroupBy[T any, K comparable](items []T, key func(T) K) map[K][]T {
	groups := map[K][]T{}
	for _, item := range items {
		k := key(item)
		groups[k] = append(groups[k], item)
	}
	return groups
}

// Index spares the search of a list whose items keep their keys and places. The zero value is that of an empty list.
type Index[T any] struct {
	items  []T
	places map[string]int
}

// NewIndex notes where the first item with each key is.
func NewIndex[T any](items []T, key func(T) string) Index[T] {
	places := make(map[string]int, len(items))
	for i, item := range slices.Backward(items) {
		places[key(item)] = i
	}
	return Index[T]{items, places}
}

// Find gives the first of the items with this key. If the list has grown or been replaced since, it searches that,
// so that an old index costs time and never hides an item.
func (x Index[T]) Find(items []T, key func(T) string, wanted string) (item T, found bool) {
	i, found := x.places[wanted]
	if len(items) != len(x.items) || len(items) > 0 && &items[0] != &x.items[0] {
		i = slices.IndexFunc(items, func(item T) bool { return key(item) == wanted })
		found = i >= 0
	}
	if found {
		item = items[i]
	}
	return item, found
}
