package testenv

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// NewTrino starts one node with some options of Java. Each catalog has its connector, and then any further lines of
// settings.
func NewTrino(catalogs map[string]string, options ...string) (*Server, error) {
	prefix := filepath.Join(toolsDir(), "trino")
	home := filepath.Join(prefix, "opt", "trino-server")
	if _, err := os.Stat(home); err != nil {
		return nil, fmt.Errorf("trino-server is %w", ErrMissing)
	}
	s, err := newFolder("trino", filepath.Join(prefix, "bin"))
	if err != nil {
		return nil, err
	}
	write := func(name, format string, args ...any) error {
		return os.WriteFile(filepath.Join(s.Dir, "etc", name), fmt.Appendf(nil, format, args...), 0o644)
	}
	err = errors.Join(os.MkdirAll(filepath.Join(s.Dir, "etc", "catalog"), 0o755),
		os.Mkdir(filepath.Join(s.Dir, "plugin"), 0o755), write("config.properties",
			"node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"+
				"http-server.http.port=%d\n"+
				"discovery.uri=http://%s\n", s.Port, address(s.Port)))
	for name, settings := range catalogs {
		plugin, _, _ := strings.Cut(settings, "\n")
		err = errors.Join(err,
			os.Symlink(filepath.Join(home, "plugin", plugin), filepath.Join(s.Dir, "plugin", plugin)),
			write("catalog/"+name+".properties", "connector.name=%s\n", settings))
	}
	if err == nil {
		c := s.Command("java", append(options, "-XX:+UseG1GC", "-Djdk.attach.allowAttachSelf=true",
			"-Dfile.encoding=UTF-8", "-Dconfig=etc/config.properties", "-cp", filepath.Join(home, "lib", "*"),
			"io.trino.server.TrinoServer")...)
		err = s.launch(c, func() error {
			_, err := s.AskTrino("SELECT count(*) FROM system.runtime.nodes")
			return err
		})
	}
	if err != nil {
		s.Remove()
	}
	return s, err
}

// Trino returns one for a test.
func Trino(t testing.TB, catalogs map[string]string) *Server {
	t.Helper()
	NeedsServer(t)
	s, err := NewTrino(catalogs, "-Xmx1500m", "-XX:TieredStopAtLevel=1")
	t.Cleanup(started(t, s, err).Remove)
	return s
}

// AskTrino runs a statement. Its numbers are of the type json.Number.
func (s *Server) AskTrino(sql string) (rows [][]any, _ error) {
	for method, next := http.MethodPost,
		"http://"+address(s.Port)+"/v1/statement"; next != ""; method, sql = http.MethodGet, "" {
		request, err := http.NewRequest(method, next, strings.NewReader(sql))
		if err != nil {
			return nil, err
		}
		request.Header.Set("X-Trino-User", "test")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return nil, err
		}
		var page struct {
			NextURI string
			Data    [][]any
			Error   *struct{ Message string }
		}
		reader := json.NewDecoder(response.Body)
		reader.UseNumber()
		if err := errors.Join(reader.Decode(&page), response.Body.Close()); err != nil {
			return nil, err
		}
		if page.Error != nil {
			return nil, errors.New("trino: " + page.Error.Message)
		}
		rows = append(rows, page.Data...)
		next = page.NextURI
	}
	return rows, nil
}
