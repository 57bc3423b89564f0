// Package xslices has the operations that package slices lacks.
package xslices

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

// FilterFirst is Filter with the first of the tests that any item passes.
func FilterFirst[T any](items []T, tests ...func(T) bool) []T {
	for _, test := range tests {
		if kept := Filter(items, test); kept != nil {
			return kept
		}
	}
	return nil
}

// Map returns the result of convert for each item.
func Map[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Find returns the first item that passes a test.
func Find[T any](items []T, test func(T) bool) (first T, found bool) {
	if i := slices.IndexFunc(items, test); i >= 0 {
		return items[i], true
	}
	return first, false
}

// AppendUnique appends each of more that is not there yet.
func AppendUnique[T comparable](items []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}
