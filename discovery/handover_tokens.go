package discovery

import (
	"slices"

	"github.com/zksidecar/zksidecar/registry"
)

// A Peer's JSON has no token, so that no file can hold one. An upgrade passes the tokens
// beside the peers, from memory to memory, because ZooKeeper may be away.

func tokenKey(p *Peer) string { return p.HostPort() + "/" + p.Group + "/" + p.Version }

func (s *KnownService) packTokens() {
	s.Tokens = map[string]string{}
	for _, peer := range slices.Concat(s.LastResorts, s.Held, s.Listed) {
		if token := peer.Token.Reveal(); token != "" {
			s.Tokens[tokenKey(&peer)] = token
		}
	}
}

func (s *KnownService) unpackTokens() {
	for _, peers := range [][]Peer{s.LastResorts, s.Held, s.Listed} {
		for i := range peers {
			peers[i].Token = registry.NewToken(s.Tokens[tokenKey(&peers[i])])
		}
	}
}
