package hub

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/store"
)

const (
	// KeyVariable holds the server's key. Without it, the key is in keyFile in the state folder.
	KeyVariable = "MILLRACE_SECRET_KEY"
	keyFile     = "secret.key"
)

// key returns what the repository and the router logs are encrypted with, and makes it if need be.
func (s *Server) key(ctx context.Context) ([]byte, error) {
	if s.Key != "" {
		return parseKey(s.Key, KeyVariable)
	}
	files, err := store.Folder(s.State).Open(ctx, 0)
	if err != nil {
		return nil, err
	}
	text, err := files.Get(ctx, keyFile, 1024)
	if errors.Is(err, fs.ErrNotExist) {
		key := make([]byte, 32)
		_, _ = rand.Read(key)
		text = []byte(hex.EncodeToString(key) + "\n")
		err = files.Create(ctx, keyFile, text)
	}
	path := filepath.Join(s.State, keyFile)
	if err := cmp.Or(err, os.Chmod(path, 0o600)); err != nil {
		return nil, problem.Newf(problem.Config, "cannot keep a key in %s: %v", path, err).Fixf("set " + KeyVariable)
	}
	return parseKey(string(text), path)
}

func parseKey(text, from string) ([]byte, error) {
	key, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(key) != 32 {
		return nil, problem.Newf(problem.Config, "%s is not 32 bytes in hex", from).
			Fixf("make a key with openssl rand -hex 32")
	}
	return key, nil
}

// RouterKey finds the key of a router log for a command. The folder is that of the log, which in a server's state
// folder is hubs/HUB/CHANNEL/router, or else empty. Without a key to be had, it returns nil.
func RouterKey(folder string) ([]byte, error) {
	if text := os.Getenv(KeyVariable); text != "" {
		return parseKey(text, KeyVariable)
	}
	path := filepath.Join(folder, "..", "..", "..", "..", keyFile)
	text, err := os.ReadFile(path)
	if err != nil || filepath.Base(folder) != "router" {
		return nil, nil
	}
	return parseKey(string(text), path)
}

// maskKey returns the secret of the hashes that a hub's policies put in place of values.
func (s *Server) maskKey(hub string) []byte {
	mac := hmac.New(sha256.New, s.secret)
	mac.Write([]byte("policy masks " + hub))
	return mac.Sum(nil)
}
