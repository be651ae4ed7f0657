// Package spelling finds the word that a person probably meant, and writes plurals.
package spelling

import (
	"slices"
	"strconv"
	"strings"

	"github.com/xrash/smetrics"
)

// maxLength bounds the work, which is the product of two lengths. No name in DNS is longer.
const maxLength = 253

// Nearest returns the candidate that is the fewest edits from word, ignoring letter case.
// near says that they differ so little that word is likely a slip of the keyboard.
func Nearest(word string, candidates []string) (nearest string, near bool) {
	if len(candidates) == 0 {
		return "", false
	}
	word = strings.ToLower(word[:min(len(word), maxLength)])
	// A replaced letter that costs two edits favours the candidate that has most of the word in it.
	distance := func(candidate string, replaceCost int) int {
		return smetrics.WagnerFischer(word, strings.ToLower(candidate[:min(len(candidate), maxLength)]), 1, 1, replaceCost)
	}
	nearest = slices.MinFunc(candidates, func(a, b string) int { return distance(a, 2) - distance(b, 2) })
	// Two edits turn any word of two letters into any other.
	return nearest, distance(nearest, 1) <= min(max(2, len(word)/3), len(word)-1)
}

// Plural writes a count with its noun, such as "1 node" or "2 nodes".
func Plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return strconv.Itoa(count) + " " + noun
}
