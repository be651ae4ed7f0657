package recent

import (
	"strconv"
	"testing"
	"time"
)

func TestSlowRequestsDoNotPushOutWorseOnes(t *testing.T) {
	var feed Feed
	feed.Add(&Request{Path: "/failed", Service: "a", Failed: true})
	feed.Add(&Request{Path: "/very-slow", Service: "b", Latency: 5 * time.Second})
	for i := range 3 * Kept {
		feed.Add(&Request{Path: strconv.Itoa(i), Service: "c", Latency: 200 * time.Millisecond, Time: epoch.Add(time.Duration(i))})
		feed.Add(&Request{Path: "/quick", Service: "c", Latency: time.Millisecond})
	}
	for filter, want := range map[Filter]struct {
		count int
		last  string
	}{
		{Failed: true}:                    {1, "/failed"},
		{Slow: time.Second}:               {1, "/very-slow"},
		{Failed: true, Slow: time.Second}: {2, "/very-slow"},
		{Service: "a"}:                    {1, "/failed"},
		{}:                                {Kept, "299"},
	} {
		if got := feed.Latest(filter); len(got) != want.count || got[len(got)-1].Path != want.last {
			t.Errorf("%+v gives %d requests, want %+v", filter, len(got), want)
		}
	}
	if kept := len(feed.Save()); kept != Kept+2 {
		t.Errorf("%d are kept", kept)
	}
}

func TestAFollowerThatDoesNotReadLosesRequestsAndIsTold(t *testing.T) {
	var feed Feed
	feed.Add(&Request{Service: "a", Failed: true})
	all, failed := feed.Follow(Filter{Service: "a"}), feed.Follow(Filter{Failed: true})
	if !feed.Wants("a", false, 0) || feed.Wants("b", false, 0) {
		t.Error("Wants does not obey the filters")
	}
	for range queueLength + 7 {
		feed.Add(&Request{Service: "a"})
	}
	if queued, lost := len(all.Requests()), all.TakeLost(); queued != queueLength || lost != 7 || all.TakeLost() != 0 {
		t.Errorf("%d are queued and %d lost", queued, lost)
	}
	if queued := len(failed.Requests()); queued != 1 {
		t.Errorf("the follower of failures has %d, want the earlier one", queued)
	}
	feed.Unfollow(all)
	if feed.Wants("a", false, 0) {
		t.Error("Unfollow has no effect")
	}
}
