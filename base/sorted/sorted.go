// Package sorted edits sorted slices that others may still be reading.
package sorted

import "slices"

// Edit returns list without the pointers in removed, which must all be there, and with those in
// added. It never changes list, and compares only as many elements as binary searches need.
func Edit[T any](list, removed, added []*T, compare func(a, b *T) int) []*T {
	if len(removed)+len(added) == 0 {
		return list
	}
	places := make([]int, len(removed))
	for i, gone := range removed {
		first, _ := slices.BinarySearchFunc(list, gone, compare)
		places[i] = first + slices.Index(list[first:], gone)
	}
	slices.Sort(places)
	edited, next := make([]*T, 0, len(list)-len(removed)+len(added)), 0
	for _, place := range places {
		edited, next = append(edited, list[next:place]...), place+1
	}
	edited = append(edited, list[next:]...)

	// From the end, so that each element moves once.
	unmoved := len(edited)
	edited = edited[:cap(edited)]
	for before, element := range slices.Backward(slices.SortedFunc(slices.Values(added), compare)) {
		place, _ := slices.BinarySearchFunc(edited[:unmoved], element, compare)
		copy(edited[place+before+1:], edited[place:unmoved])
		edited[place+before], unmoved = element, place
	}
	return edited
}
