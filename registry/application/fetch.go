package application

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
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

const (
	metadataService = "org.apache.dubbo.metadata.MetadataService"
	metadataVersion = "1.0.0"
)

// ask makes one call of a process's metadata service. It ends when conn is closed.
func ask(ctx context.Context, conn net.Conn, key revisionKey, node *format.ApplicationNode) (*format.Metadata, error) {
	call := dubbowire.Call{
		Interface: metadataService, Group: key.application, Version: metadataVersion, Token: node.MetadataToken.Reveal(),
		Method: "getMetadataInfo", Types: []string{"java.lang.String"}, Arguments: []hessian.Value{hessian.String(key.revision)},
	}
	read := readMetadataInfo
	if node.ListsURLs {
		call.Method = "getExportedURLs"
		call.Arguments = []hessian.Value{hessian.String("*")}
		read = readURLs
	}
	var result hessian.Value
	var err error
	if node.MetadataProtocol == registry.Triple {
		result, err = callOverTriple(ctx, conn, call)
	} else {
		result, err = call.Do(conn)
	}
	if err != nil {
		return nil, err
	}
	return read(result)
}

// callOverTriple sends one string in gRPC, since Triple has no JSON before Dubbo 3.3. Its errors
// leave out the provider's message, which may quote the token.
func callOverTriple(ctx context.Context, conn net.Conn, call dubbowire.Call) (hessian.Value, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+conn.RemoteAddr().String()+"/"+call.Interface+"/"+call.Method,
		bytes.NewReader(call.TripleBody()))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Content-Type": {"application/grpc+proto"}, "Te": {"trailers"}, "Tri-Service-Group": {call.Group}, "Tri-Service-Version": {call.Version},
	}
	if call.Token != "" {
		request.Header.Set("Token", call.Token)
	}
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		Protocols:   new(http.Protocols), DisableKeepAlives: true, DisableCompression: true,
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, errors.New("it does not answer in HTTP/2 without TLS")
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, dubbowire.MaxBody+1))
	// A call that fails at once has its trailers among the headers.
	switch status := cmp.Or(response.Trailer.Get("Grpc-Status"), response.Header.Get("Grpc-Status")); {
	case err != nil:
		return nil, errors.New("its reply broke off")
	case len(body) > dubbowire.MaxBody:
		return nil, dubbowire.ErrTooLarge
	case status != "0":
		return nil, fmt.Errorf("it answered with HTTP status %d and gRPC status %.2q", response.StatusCode, status)
	}
	data, err := dubbowire.UnwrapTriple(body)
	if err != nil {
		return nil, err
	}
	return hessian.NewDecoder(data).Decode()
}

func readURLs(result hessian.Value) (*format.Metadata, error) {
	var urls []string
	if list, ok := result.(*hessian.List); ok {
		for _, item := range list.Items {
			urls = append(urls, hessian.Text(item))
		}
	}
	return format.MetadataOfURLs(urls)
}

func readMetadataInfo(result hessian.Value) (*format.Metadata, error) {
	metadata := &format.Metadata{Revision: hessian.Text(hessian.Field(result, "revision")), Services: map[string]format.ServiceInfo{}}
	if metadata.Revision == "" {
		return nil, errors.New("it does not know the revision in its node")
	}
	// One map may be referred to many times, so the size of the reply does not bound the work.
	budget := hessian.MaxValues
	for _, service := range entries(hessian.Field(result, "services")) {
		text := func(field string) string { return hessian.Text(hessian.Field(service.Value, field)) }
		port, _ := hessian.Integer(hessian.Field(service.Value, "port")) // Dubbo 3.0 has none
		info := format.ServiceInfo{
			Name: text("name"), Group: text("group"), Version: text("version"), Protocol: text("protocol"),
			Port: int(port), Path: text("path"), Params: map[string]string{},
		}
		params := entries(hessian.Field(service.Value, "params"))
		budget -= len(params)
		if budget < 0 {
			return nil, hessian.ErrTooMany
		}
		for _, param := range params {
			info.Params[hessian.Text(param.Key)] = hessian.Text(param.Value)
		}
		metadata.Services[hessian.Text(service.Key)] = info
	}
	return metadata, nil
}

func entries(v hessian.Value) []hessian.Entry {
	if m, ok := v.(*hessian.Map); ok {
		return m.Entries
	}
	return nil
}
