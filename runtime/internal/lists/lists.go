// Package lists has the operations on slices that leave their arguments alone, which package slices lacks.
package lists

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Filter gives the items that keep accepts.
func Filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// Map gives what convert makes of each item.
func Map[T, U any](items []T, convert func(T) U) (converted []U) {
	converted = slices.Grow(converted, len(items))
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// Union gives the items of all the lists, sorted, and each once.
func Union[T cmp.Ordered](all ...[]T) []T {
	items := slices.Concat(all...)
	slices.Sort(items)
	return slices.Compact(items)
}

// FirstThose gives the items that first accepts, and then the others, each in their order.
func FirstThose[T any](items []T, first func(T) bool) []T {
	return slices.Concat(Filter(items, first), Filter(items, func(item T) bool { return !first(item) }))
}

// Join writes the items for people, with commas between.
func Join[T any](items []T) string {
	return strings.Join(Map(items, func(item T) string { return fmt.Sprint(item) }), ", ")
}

// Some is Join for at most so many of the items. It counts the rest.
func Some[T any](items []T, most int) string {
	if len(items) <= most {
		return Join(items)
	}
	return fmt.Sprintf("%s and %d more", Join(items[:most]), len(items)-most)
}
