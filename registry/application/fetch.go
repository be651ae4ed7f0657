package application

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// fetchTimeout is the default of Dubbo's consumers.
const fetchTimeout = 5 * time.Second

// fetch gets the metadata of a revision from where a process says that it is.
func fetch(ctx context.Context, s *session.Session, layout registry.Layout, key revisionKey, node *format.ApplicationNode) (*format.Metadata, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if node.Remote {
		path, parse := layout.Revision(key.application, key.revision), format.ParseMetadata
		if node.ListsURLs {
			path, parse = layout.ExportedURLs(key.application, key.revision), format.ParseExportedURLs
		}
		stored, err := s.Get(ctx, path)
		if err != nil {
			return nil, err
		}
		return parse(stored.Data)
	}
	if node.MetadataProtocol != registry.Dubbo && node.MetadataProtocol != registry.Triple {
		return nil, fmt.Errorf("its metadata service speaks %.32q, and not dubbo or tri", node.MetadataProtocol)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", node.MetadataAddress)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	metadata, err := ask(ctx, conn, key, node)
	if ctx.Err() != nil {
		err = fmt.Errorf("no answer within %s", fetchTimeout)
	}
	if err != nil {
		return nil, fmt.Errorf("asking %s: %w", node.MetadataAddress, err)
	}
	return metadata, nil
}
