package dubbowire

import (
	"encoding/base64"
	"strings"
)

// The fields that lead from google.rpc.Status through Any to the lines in DebugInfo.
const (
	statusDetailsField = 3
	anyValueField      = 2
	stackEntriesField  = 1
)

// TripleTrace returns the first lines of the stack trace that a provider puts in the trailer
// grpc-status-details-bin, or "".
func TripleTrace(details string) string {
	status, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(details, "=")) // what comes before a bad byte may do
	var lines []string
	for _, detail := range bytesFields(status, statusDetailsField) {
		for _, debugInfo := range bytesFields(detail, anyValueField) {
			for _, line := range bytesFields(debugInfo, stackEntriesField) {
				lines = append(lines, string(line))
			}
		}
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "\ufffd")
}
