package testenv

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

//go:embed oidc.js
var oidcScript string

// OIDC starts oidc-provider with the client millrace, whose secret is Password, and returns its issuer.
func OIDC(t testing.TB, redirectURL string) (issuer string) {
	t.Helper()
	NeedsServer(t)
	s, err := newOIDC(redirectURL)
	t.Cleanup(started(t, s, err).Remove)
	return "http://" + address(s.Port)
}

func newOIDC(redirectURL string) (*Server, error) {
	root := filepath.Join(toolsDir(), "oidc")
	if _, err := os.Stat(filepath.Join(root, "node_modules", "oidc-provider")); err != nil {
		return nil, fmt.Errorf("oidc-provider is %w", ErrMissing)
	}
	s, err := newFolder("oidc", "/usr/bin")
	if err != nil {
		return nil, err
	}
	s.owner = nil // node may lie in root's home
	c := s.Command("env", "--chdir", root, "node", "--input-type=module", "--eval", oidcScript,
		strconv.Itoa(s.Port), Password, redirectURL)
	if err := s.launch(c, s.serves); err != nil {
		s.Remove()
		return nil, err
	}
	return s, nil
}
