// Package variants gives a fuzz target generated inputs, so that an ordinary
// test run tries hundreds of them and not only the seeds.
package variants

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const count = 400

// awkward is what parsers tend to forget.
var awkward = []string{
	" ", "\t", "\n", "\r\n", "\x00", "\x1b", "\xff", "\u00a0", "\ufeff", "é", "İ", `"`, "'", "`", `\`, "%", ",", ".", ":", "/", "=", "@", "*", "-", "+",
	"(", ")", "[", "]", "{", "}", "0", "7", "1e9", "2147483648", "9223372036854775808", "null",
}

// Of returns the seeds and then variants of them, the same ones every time.
func Of(seeds ...string) []string {
	if target := flag.Lookup("test.fuzz"); target != nil && target.Value.String() != "" {
		return seeds // The fuzzer makes its own, and would spend seconds on these.
	}
	random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // It must be repeatable.
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	split := func(s string) (before, middle, after string) {
		start := random.IntN(len(s) + 1)
		end := min(start+random.IntN(8), len(s))
		return s[:start], s[start:end], s[end:]
	}
	all := slices.Clone(seeds)
	for range count {
		text := pick(seeds)
		for range 1 + random.IntN(3) {
			before, middle, after := split(text)
			_, borrowed, _ := split(pick(seeds))
			text = before + pick([]string{"", middle + middle, strings.ToUpper(middle), borrowed, borrowed + middle, pick(awkward), pick(awkward) + middle}) + after
		}
		all = append(all, text)
	}
	return all
}

// Add gives them to a target that takes one string.
func Add(f *testing.F, seeds ...string) {
	f.Helper()
	for _, text := range Of(seeds...) {
		f.Add(text)
	}
}
