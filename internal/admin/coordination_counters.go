package admin

import (
	"cmp"
	"math"
	"net/http"
	"strconv"

	"github.com/zksidecar/zksidecar/coordination"
)

// Count is a counter's value.
type Count struct {
	Value int64 `json:"value"`
}

// IDs are decimal text, because a reader of JSON that rounds them would see repeats.
type IDs struct {
	IDs []string `json:"ids"`
}

func (s *Server) getCounter(w http.ResponseWriter, r *http.Request, path string) error {
	zk, err := s.session(r)
	if err != nil {
		return err
	}
	value, err := coordination.Counter{Path: path}.Get(r.Context(), zk)
	if err != nil {
		return err
	}
	return reply(w, Count{value})
}

func (s *Server) addToCounter(w http.ResponseWriter, r *http.Request, path string) error {
	delta, err := numberParam(r, "by", 1, math.MinInt64, math.MaxInt64)
	if err != nil {
		return err
	}
	bits := cmp.Or(r.URL.Query().Get("bits"), "64")
	if bits != "32" && bits != "64" {
		return Errorf(http.StatusBadRequest, "bits must be 32 or 64")
	}
	zk, err := s.session(r)
	if err != nil {
		return err
	}
	defer s.turns.take(path)()
	sum, err := coordination.Counter{Path: path, Narrow: bits == "32"}.Add(r.Context(), zk, delta)
	if err != nil {
		return err
	}
	return reply(w, Count{sum})
}

func (s *Server) nextIDs(w http.ResponseWriter, r *http.Request, path string) error {
	count, err := numberParam(r, "count", 1, 1, coordination.MaxIDs)
	if err != nil {
		return err
	}
	zk, err := s.session(r)
	if err != nil {
		return err
	}
	ids, err := coordination.NextIDs(r.Context(), zk, path, int(count))
	if err != nil {
		return err
	}
	body := IDs{make([]string, len(ids))}
	for i, id := range ids {
		body.IDs[i] = strconv.FormatInt(id, 10)
	}
	return reply(w, body)
}
