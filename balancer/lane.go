package balancer

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/translate"
	"github.com/zksidecar/zksidecar/registry"
)

// DefaultLaneHeader is the header that names a request's lane, unless Options give another.
const DefaultLaneHeader = "X-Lane"

const (
	baggageHeader = "baggage"
	// baggageKey is that of the lane in W3C baggage.
	baggageKey = "lane"
)

// readLane gives the lane that the request names, or else the sidecar's own. It may share the request's memory.
func (x *exchange) readLane() string {
	opts, header := x.call.opts, x.req.Header
	if opts.IgnoreLanes {
		removeLane(&x.req.Header, opts.LaneHeader)
		x.req.Header = slices.DeleteFunc(x.req.Header, func(f message.Field) bool { return mayRenameToLane(f, opts.LaneHeader) })
		return opts.Lane
	}
	return cmp.Or(header.Named(opts.LaneHeader), laneInBaggage(header), header.Named(translate.LaneKey), opts.Lane)
}

// passLaneOn writes the lane, and no other, in each place where an application may look for it or copy it from.
func (x *exchange) passLaneOn(lane string) {
	header := &x.req.Header
	removeLane(header, x.call.opts.LaneHeader)
	header.Add(x.call.opts.LaneHeader, lane)
	if slices.Contains(x.call.candidates.protocols, registry.Triple) && header.Named(translate.LaneKey) == "" {
		header.Add(translate.LaneKey, lane)
	}
	member := baggageKey + "=" + strings.ReplaceAll(url.QueryEscape(lane), "+", "%20")
	// OpenTelemetry may read only the first field, and drops the last members of a long one.
	if i := slices.IndexFunc(*header, func(f message.Field) bool { return message.EqualFold(f.Name, baggageHeader) }); i >= 0 {
		(*header)[i].Value = member + "," + (*header)[i].Value
	} else {
		header.Add(baggageHeader, member)
	}
}

// attachLane is passLaneOn for a call with JSON. Dubbo 3 copies other attachments to its own calls, where Triple makes headers of them.
func (c *call) attachLane(req *translate.Request) {
	if c.request.Lane != "" {
		req.Attachments = append(req.Attachments, translate.Attachment{Key: translate.LaneKey, Value: c.request.Lane})
	}
	if c.opts.IgnoreLanes {
		req.Dropped = []string{c.opts.LaneHeader, baggageHeader}
	}
}

// mayRenameToLane reports whether a field has Triple read another header as a lane. Java reads more than strict JSON.
func mayRenameToLane(f message.Field, laneHeader string) bool {
	if !message.EqualFold(f.Name, translate.KeysHeader) {
		return false
	}
	keys := slices.Collect(maps.Values(translate.ParseKeys(f.Value)))
	return len(keys) == 0 || slices.ContainsFunc(keys, func(key string) bool {
		return isSameVariable(key, laneHeader) || isSameVariable(key, translate.LaneKey) || isSameVariable(key, baggageHeader)
	})
}

func laneInBaggage(header message.Header) string {
	for i := range header {
		if !message.EqualFold(header[i].Name, baggageHeader) {
			continue
		}
		for member := range strings.SplitSeq(header[i].Value, ",") {
			if value, isLane := cutLaneMember(member); isLane {
				if lane, err := url.PathUnescape(value); err == nil && message.IsText(lane) {
					return message.TrimSpace(lane)
				}
			}
		}
	}
	return ""
}

// cutLaneMember reads a member of baggage, such as "lane = blue;property".
func cutLaneMember(member string) (value string, isLane bool) {
	key, value, _ := strings.Cut(member, "=")
	value, _, _ = strings.Cut(value, ";")
	return value, message.TrimSpace(key) == baggageKey
}

func removeLane(header *message.Header, laneHeader string) {
	kept := (*header)[:0]
	for _, f := range *header {
		if isSameVariable(f.Name, laneHeader) || isSameVariable(f.Name, translate.LaneKey) {
			continue
		}
		if message.EqualFold(f.Name, baggageHeader) {
			f.Value = strings.Join(slices.DeleteFunc(strings.Split(f.Value, ","), func(member string) bool {
				_, isLane := cutLaneMember(member)
				return isLane
			}), ",")
			if f.Value == "" {
				continue
			}
		}
		kept = append(kept, f)
	}
	*header = kept
}

// isSameVariable compares the names of headers as PHP does, which takes X_Lane and X.Lane for X-Lane.
func isSameVariable(a, b string) bool {
	underscore := func(r rune) rune {
		if r == '-' || r == '.' {
			return '_'
		}
		return r
	}
	return len(a) == len(b) && strings.EqualFold(strings.Map(underscore, a), strings.Map(underscore, b))
}
