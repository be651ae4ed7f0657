//go:build !linux

package dnsserver

import "context"

// serveBatches takes the general path: only Linux moves datagrams in batches.
func (s *Server) serveBatches(ctx context.Context) error { return s.serveDatagrams(ctx) }
