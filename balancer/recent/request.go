package recent

import (
	"log/slog"
	"net/netip"
	"strings"
	"time"
)

// Request is a request or tunnel that has ended. The access log, tail and spans all describe it from this.
type Request struct {
	Time   time.Time      `json:"time"` // of its end
	Client netip.AddrPort `json:"client"`
	Method string         `json:"method"`
	Host   string         `json:"host"`
	// Path has no query, because queries often hold secrets.
	Path string `json:"path"`
	// Status is 0 if the client left before there was one.
	Status     int            `json:"status"`
	Bytes      int64          `json:"bytes"`
	Duration   time.Duration  `json:"duration"`
	Service    string         `json:"service"`
	GRPCStatus int            `json:"grpc_status,omitempty"`
	Instance   netip.AddrPort `json:"instance,omitzero"`
	Tries      int            `json:"tries"`
	// Error is the code of the balancer's own error, or "cut-response".
	Error     string `json:"error,omitempty"`
	Lane      string `json:"lane,omitempty"`
	TraceID   string `json:"trace_id,omitempty"`
	RequestID string `json:"request_id,omitempty"`

	// Failed says that the client got no whole answer, the balancer's own error, or a status that blames the server.
	Failed bool `json:"failed"`
	// Latency is Duration, except that a tunnel's ends when it is open.
	Latency time.Duration `json:"latency"`
	Tried   []Try         `json:"tried,omitempty"`
}

// Try is one try of a request.
type Try struct {
	Instance netip.AddrPort `json:"instance"`
	// Outcome is the instance's status, such as "200" or "grpc-14", or a word for what happened instead.
	Outcome string `json:"outcome"`
	// Cause is the error behind such a word.
	Cause    string        `json:"cause,omitempty"`
	Duration time.Duration `json:"duration"`
	Failed   bool          `json:"failed"`
}

// LogAttrs are the fields of the access log.
func (r *Request) LogAttrs() []slog.Attr {
	attrs := append(make([]slog.Attr, 0, 14),
		slog.String("client", r.Client.String()),
		slog.String("method", r.Method),
		slog.String("host", r.Host),
		slog.String("path", r.Path),
		slog.Int("status", r.Status),
		slog.Int64("bytes", r.Bytes),
		slog.Duration("duration", r.Duration),
		slog.String("service", r.Service),
	)
	if r.GRPCStatus != 0 {
		attrs = append(attrs, slog.Int("grpc_status", r.GRPCStatus))
	}
	if r.Instance.IsValid() {
		attrs = append(attrs, slog.String("instance", r.Instance.String()), slog.Int("tries", r.Tries))
	}
	for _, optional := range [...][2]string{{"error", r.Error}, {"lane", r.Lane}, {"trace_id", r.TraceID}, {"request_id", r.RequestID}} {
		if optional[1] != "" {
			attrs = append(attrs, slog.String(optional[0], optional[1]))
		}
	}
	return attrs
}

// maxText bounds each text that a client or an instance can choose, and with that the memory of a Request.
const maxText = 2048

// Text copies such a text for a Request, and shortens it if it must.
func Text(text string) string {
	if len(text) > maxText {
		return text[:maxText] + "..."
	}
	return strings.Clone(text)
}
