package admin

import (
	"context"
	"errors"
	"hash/crc32"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
)

const (
	// maxName bounds a NAME and a holder's id, so that listings stay readable by Java.
	maxName = 255
	// sessionWait is how long a request waits for ZooKeeper to be in reach.
	sessionWait = 2 * time.Second
)

const renewLockPattern = "PUT /v1/locks/{name}"

// leaseRoutes act on a lease that has been granted.
func (s *Server) leaseRoutes() []route {
	return []route{
		{renewLockPattern, credentials, recipe(coordination.LocksRoot, s.renewLock, "lease", "ttl")},
		{"DELETE /v1/locks/{name}", credentials, recipe(coordination.LocksRoot, s.releaseLock, "lease")},
	}
}

func (s *Server) coordinationRoutes() []route {
	routes := []route{
		{"GET /v1/locks/{name}", credentials, recipe(coordination.LocksRoot, s.showLock)},
		{"POST /v1/locks/{name}", credentials, recipe(coordination.LocksRoot, s.acquireLock, "ttl", "wait", "holder")},
		{"GET /v1/counters/{name}", credentials, recipe(coordination.CountersRoot, s.getCounter)},
		{"POST /v1/counters/{name}", credentials, recipe(coordination.CountersRoot, s.addToCounter, "by", "bits")},
		{"POST /v1/ids/{name}", credentials, recipe(coordination.IDsRoot, s.nextIDs, "count")},
		{"GET /v1/config/{name}", credentials, recipe(coordination.SettingsRoot, s.getConfig, "index", "wait")},
		{"PUT /v1/config/{name}", credentials, recipe(coordination.SettingsRoot, s.putConfig)},
		{"DELETE /v1/config/{name}", credentials, recipe(coordination.SettingsRoot, s.deleteConfig)},
	}
	for _, r := range s.leaseRoutes() {
		r.handle = s.orPredecessors(r.handle)
		routes = append(routes, r)
	}
	return routes
}

// recipe hands handle the path of NAME under root. It refuses what handle would
// not read: a misspelt or misplaced "by" must not quietly add 1.
func recipe(root string, handle func(w http.ResponseWriter, r *http.Request, path string) error, params ...string) handler {
	return withParams(func(w http.ResponseWriter, r *http.Request) error {
		name := r.PathValue("name")
		if len(name) > maxName || strings.Contains(name, "/") || session.ValidatePath(root+"/"+name) != nil {
			return api.Errorf(http.StatusBadRequest, "a name is at most %d bytes that ZooKeeper allows in the name of one node, with no slash", maxName)
		}
		if root != coordination.SettingsRoot && r.ContentLength != 0 {
			return api.Errorf(http.StatusBadRequest, "this route takes no body; its parameters go in the URL's query")
		}
		if err := handle(w, r, root+"/"+name); err != nil {
			return recipeError(err)
		}
		return nil
	}, params...)
}

var recipeStatuses = []struct {
	status int
	errs   []error
}{
	{http.StatusGatewayTimeout, []error{coordination.ErrUnknownOutcome}},
	{http.StatusServiceUnavailable, []error{session.ErrLost, coordination.ErrStopping, context.Canceled, context.DeadlineExceeded}},
	{http.StatusConflict, []error{coordination.ErrOtherRecipe, coordination.ErrOverflow}},
	{http.StatusPreconditionFailed, []error{coordination.ErrConflict}},
	{http.StatusGone, []error{coordination.ErrNoLease}},
	{http.StatusTooManyRequests, []error{coordination.ErrTooManyLeases}},
	{http.StatusRequestEntityTooLarge, []error{session.ErrTooLarge}},
	{http.StatusForbidden, []error{session.ErrNoAuth}},
}

func recipeError(err error) error {
	for _, known := range recipeStatuses {
		if slices.ContainsFunc(known.errs, func(kind error) bool { return errors.Is(err, kind) }) {
			return api.Errorf(known.status, "%v", err)
		}
	}
	return err
}

func (s *Server) session(r *http.Request) (*session.Session, error) {
	ctx, cancel := context.WithTimeout(r.Context(), sessionWait)
	defer cancel()
	return s.opts.ZooKeeper.Session(ctx)
}

// writeLocks lets this sidecar's writers to one node go one at a time. In a race all but
// one would fail and try again, which under load starves them and floods ZooKeeper.
type writeLocks [64]sync.Mutex

// take waits for no longer than the others' calls last, and those end with the session.
func (t *writeLocks) take(path string) (done func()) {
	lock := &t[int(crc32.ChecksumIEEE([]byte(path))%uint32(len(t)))]
	lock.Lock()
	return lock.Unlock
}

func durationParam(r *http.Request, name string, preset, least, most time.Duration) (time.Duration, error) {
	if !r.URL.Query().Has(name) {
		return preset, nil
	}
	d, err := time.ParseDuration(r.URL.Query().Get(name))
	if err != nil || d < least || d > most {
		return 0, api.Errorf(http.StatusBadRequest, "%s must be a duration like 5s, from %v to %v", name, least, most)
	}
	return d, nil
}

func numberParam(r *http.Request, name string, preset, least, most int64) (int64, error) {
	if !r.URL.Query().Has(name) {
		return preset, nil
	}
	// A plus sign arrives as a space.
	n, err := strconv.ParseInt(strings.TrimSpace(r.URL.Query().Get(name)), 10, 64)
	if err != nil || n < least || n > most {
		return 0, api.Errorf(http.StatusBadRequest, "%s must be a whole number from %d to %d", name, least, most)
	}
	return n, nil
}
