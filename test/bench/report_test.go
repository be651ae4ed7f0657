//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// printTable prints a Markdown table, whose first row is its header and whose
// columns after the first are figures.
func printTable(title string, rows [][]string) {
	var table strings.Builder
	for i, row := range rows {
		fmt.Fprintf(&table, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(&table, "|---|%s\n", strings.Repeat("--:|", len(row)-1))
		}
	}
	fmt.Printf("\n**%s**\n\n%s\n", title, &table)
}

// percentile returns the value that the given share of values, from 0 to 1, do
// not exceed. There must be some.
func percentile[T cmp.Ordered](values []T, share float64) T {
	ordered := slices.Sorted(slices.Values(values))
	return ordered[min(len(ordered)-1, int(share*float64(len(ordered))))]
}

func median[T cmp.Ordered](values []T) T { return percentile(values, 0.5) }

// micros gives a time in microseconds, to about three figures.
func micros(d time.Duration) string {
	switch us := d.Seconds() * 1e6; {
	case us < 10:
		return fmt.Sprintf("%.2f", us)
	case us < 100:
		return fmt.Sprintf("%.1f", us)
	default:
		return fmt.Sprintf("%.0f", us)
	}
}

// figures gives a number to three figures, or whole if it has more.
func figures(n float64) string {
	if n >= 100 {
		return fmt.Sprintf("%.0f", n)
	}
	return fmt.Sprintf("%.3g", n)
}
