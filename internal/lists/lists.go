// Package lists has two operations that package slices lacks.
package lists

import "slices"

// Filter returns the items that pass a test, or nil if none does. It leaves items as it is.
func Filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// AppendNew appends each of more that is not there yet.
func AppendNew[T comparable](items []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}
