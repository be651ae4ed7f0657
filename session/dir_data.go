package session

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
)

// ReadsAtOnce bounds the children of one directory that are read side by side. It is also how
// many a periodic round reads again, picked at random.
const ReadsAtOnce = 32

// dataVersion names the transaction that last wrote a node. The time tells it from one that has
// the same zxid in a restored or wiped ensemble.
type dataVersion struct{ zxid, time int64 }

func versionOf(stat Stat) dataVersion { return dataVersion{stat.Mzxid, stat.Mtime} }

func (d *DirCache[T]) markUnread(name string) {
	if _, known := d.Children[name]; !known || !d.HasData {
		return
	}
	if d.unread == nil {
		d.unread = map[string]struct{}{}
	}
	if d.read == nil {
		d.read = map[string]dataVersion{}
	}
	d.unread[name] = struct{}{}
	delete(d.read, name)
}

func (d *DirCache[T]) markAllUnread() {
	for name := range d.read {
		d.markUnread(name)
	}
}

// ReadAgain makes the next RefreshData read a child's data.
func (d *DirCache[T]) ReadAgain(name string) { d.markUnread(name) }

// RefreshData comes after Refresh. It reads and watches the data of each child that is new or has
// changed, and hands that to use, with ErrNoNode or ErrNoAuth if there is none. use is called from
// several goroutines at once. A child that skip accepts is left until it changes, or until ReadAgain;
// skip may be nil. The error is one that is worth retrying.
func (d *DirCache[T]) RefreshData(ctx context.Context, r Round, skip func(name string) bool, use func(child T, node Node, err error)) error {
	if err := d.watchDataAgain(ctx); err != nil {
		return err
	}
	if r.Periodic {
		d.markSampleUnread()
	}
	var due []string
	for name := range d.unread {
		if skip == nil || !skip(name) {
			due = append(due, name)
		} else {
			delete(d.unread, name)
		}
	}
	versions := make([]dataVersion, len(due)) // zero after an error
	var reads errgroup.Group
	reads.SetLimit(ReadsAtOnce)
	for i, name := range due {
		reads.Go(func() error {
			node, err := r.Session.WatchData(ctx, d.Path+"/"+name, d.dataWatcher())
			if d.conn != nil && d.conn.isClosed() {
				return ErrInterrupted // the next connection does not watch the others yet
			}
			if Inconclusive(err) {
				return err
			}
			versions[i] = versionOf(node.Stat)
			use(d.Children[name], node, err)
			return nil
		})
	}
	failure := reads.Wait()
	for i, name := range due {
		if versions[i] != (dataVersion{}) {
			delete(d.unread, name)
			d.read[name] = versions[i]
		}
	}
	if len(d.unread) == 0 {
		d.unread = nil // it would stay as large, and as slow to walk, as the first listing
	}
	return failure
}

func (d *DirCache[T]) markSampleUnread() {
	left := ReadsAtOnce
	for name := range d.Children {
		if left == 0 {
			return
		}
		left--
		d.markUnread(name)
	}
}

// dataWatcher is nil if the directory's persistent watch covers the children's data.
func (d *DirCache[T]) dataWatcher() *Watcher {
	if d.queue != nil {
		return nil
	}
	return d.events
}

// watchDataAgain finds out, after a reconnect, whose data has changed, and reads none.
//
// Events are in order, so each change that we have missed is later than the latest write that we
// have read. The server can name the nodes that were written after that. But first that write must
// still be there, or the ensemble may have gone back in time.
func (d *DirCache[T]) watchDataAgain(ctx context.Context) error {
	if d.conn == nil && d.events != nil {
		return ErrInterrupted // Refresh has found no connection
	}
	if d.dataConn == d.conn {
		return nil
	}
	names := slices.SortedFunc(maps.Keys(d.read), func(a, b string) int { return cmp.Compare(d.read[b].zxid, d.read[a].zxid) })
	for tries := 0; len(names) > 0; tries++ {
		node, err := d.conn.read(ctx, opExists, d.Path+"/"+names[0], nil)
		if Inconclusive(err) {
			return err
		}
		if versionOf(node.Stat) == d.read[names[0]] {
			break
		}
		d.markUnread(names[0])
		names = names[1:]
		if tries == ReadsAtOnce {
			d.markAllUnread()
			names = nil
		}
	}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = d.Path + "/" + name
	}
	if len(names) > 0 {
		if err := d.conn.watchSince(ctx, d.read[names[0]].zxid, paths, false, d.dataWatcher()); err != nil {
			return err
		}
	}
	for i, path := range paths {
		if d.events.takePath(path) {
			d.markUnread(names[i])
		}
	}
	d.dataConn = d.conn
	return nil
}
