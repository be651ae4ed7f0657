package admin

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
)

// getConfig with ?index=N, or with If-None-Match and ?wait=D, waits until the
// revision is another. A missing value counts as index 0.
func (s *Server) getConfig(w http.ResponseWriter, r *http.Request, path string) error {
	index, wait, err := blockingQuery(r)
	if err != nil {
		return err
	}
	cached, err := entityTags(r, "If-None-Match")
	if err != nil {
		return err
	}
	known := func(revision int64) bool { return uint64(revision) == index }
	if cached != nil && !r.URL.Query().Has("index") {
		known = cached
		wait, err = durationParam(r, "wait", 0, 0, maxWait)
		if err != nil {
			return err
		}
	}
	zk, err := s.session(r)
	if err != nil {
		return err
	}
	value, err := coordination.Setting{Path: path}.Await(r.Context(), zk, func(revision int64) bool { return wait == 0 || !known(revision) }, time.Now().Add(wait))
	if err != nil {
		return err
	}
	if value.Revision == 0 {
		return noValue(r)
	}
	setETag(w, value.Revision)
	if cached != nil && cached(value.Revision) {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(value.Data) // fails only if the caller has left
	return nil
}

func (s *Server) putConfig(w http.ResponseWriter, r *http.Request, path string) error {
	allowed, err := precondition(r)
	if err != nil {
		return err
	}
	if r.ContentLength > session.MaxData {
		return session.ErrTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, session.MaxData+1))
	if err != nil {
		return api.Errorf(http.StatusBadRequest, "reading the body: %v", err)
	}
	zk, err := s.session(r)
	if err != nil {
		return err
	}
	defer s.writeLocks.take(path)()
	revision, created, err := coordination.Setting{Path: path}.Put(r.Context(), zk, data, allowed)
	if err != nil {
		return err
	}
	setETag(w, revision)
	if created {
		w.WriteHeader(http.StatusCreated)
		return nil
	}
	return done(w, nil)
}

func (s *Server) deleteConfig(w http.ResponseWriter, r *http.Request, path string) error {
	allowed, err := precondition(r)
	if err != nil {
		return err
	}
	zk, err := s.session(r)
	if err != nil {
		return err
	}
	existed, err := coordination.Setting{Path: path}.Delete(r.Context(), zk, allowed)
	if err == nil && !existed {
		return noValue(r)
	}
	return done(w, err)
}

func noValue(r *http.Request) error {
	return api.Errorf(http.StatusNotFound, "there is no value named %s", r.PathValue("name"))
}

func setETag(w http.ResponseWriter, revision int64) {
	w.Header().Set("ETag", `"`+strconv.FormatInt(revision, 10)+`"`)
}

func precondition(r *http.Request) (coordination.Condition, error) {
	match, matchErr := entityTags(r, "If-Match")
	noneMatch, noneErr := entityTags(r, "If-None-Match")
	return func(revision int64) bool {
		return (match == nil || match(revision)) && (noneMatch == nil || !noneMatch(revision))
	}, cmp.Or(matchErr, noneErr)
}

// entityTags reads a list of ETags, or "*", as a test for the revisions that it
// names. Without the header it is nil. Quotes may be left out, as shells make easy.
func entityTags(r *http.Request, header string) (coordination.Condition, error) {
	lines := r.Header.Values(header)
	if len(lines) == 0 {
		return nil, nil
	}
	var tags []string
	for tag := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		tag = strings.TrimSpace(tag)
		if tag == "" {
			return nil, api.Errorf(http.StatusBadRequest, "%s must be * or the ETag of an earlier reply", header)
		}
		if header == "If-None-Match" {
			tag = strings.TrimPrefix(tag, "W/") // for If-Match a weak tag matches nothing
		}
		tags = append(tags, strings.Trim(tag, `"`))
	}
	return func(revision int64) bool {
		return revision != 0 && (slices.Contains(tags, "*") || slices.Contains(tags, strconv.FormatInt(revision, 10)))
	}, nil
}
