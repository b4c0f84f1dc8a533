package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/millrace/millrace/internal/testenv"
)

// trinoOptions are the usual ones for its JVM, with four times the memory of a hub's engine.
var trinoOptions = []string{
	"-server", "-Xms8G", "-Xmx8G", "-XX:G1HeapRegionSize=32M", "-XX:+UseG1GC", "-XX:+ExplicitGCInvokesConcurrent", "-XX:+ExitOnOutOfMemoryError", "-XX:-OmitStackTraceInFastThrow",
	"-XX:ReservedCodeCacheSize=512M", "-XX:PerMethodRecompilationCutoff=10000", "-XX:PerBytecodeRecompilationCutoff=10000", "-Djdk.attach.allowAttachSelf=true",
	"-Djdk.nio.maxCachedBufferSize=2000000", "-Dfile.encoding=UTF-8", "-XX:+UnlockDiagnosticVMOptions", "-XX:-G1UsePreventiveGC",
}

// trino starts one node from conda-forge's package, with both connectors in their defaults.
func (b *bench) trino(t tpch) asker {
	launcher, err := exec.LookPath("trino-server")
	if err != nil {
		b.Fatal("trino-server is missing. Fix: micromamba create -p DIR -c conda-forge trino-server=434, and add DIR/bin to the end of PATH")
	}
	prefix, dir, address := filepath.Dir(filepath.Dir(launcher)), b.folder(), b.freeAddress()
	home := filepath.Join(prefix, "opt", "trino-server")
	write := func(name, format string, args ...any) {
		b.must(os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, format, args...), 0o600))
	}
	b.must(errors.Join(os.MkdirAll(filepath.Join(dir, "etc", "catalog"), 0o700), os.Mkdir(filepath.Join(dir, "plugin"), 0o700)))
	for _, c := range []struct {
		name, connector, path string
		db                    *testenv.DB
	}{{"sales", "postgresql", t.sales.Name, t.sales}, {"parties", "mariadb", "", t.parties}} {
		u, err := url.Parse(c.db.URL)
		b.must(errors.Join(err, os.Symlink(filepath.Join(home, "plugin", c.connector), filepath.Join(dir, "plugin", c.connector))))
		write("etc/catalog/"+c.name+".properties", "connector.name=%s\nconnection-url=jdbc:%[1]s://%s/%s\nconnection-user=%s\nconnection-password=%s\n",
			c.connector, u.Host, c.path, u.User.Username(), testenv.Password)
	}
	site := &url.URL{Scheme: "http", Host: address}
	write("etc/config.properties", "node.environment=bench\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\nhttp-server.http.port=%s\ndiscovery.uri=%s\n", site.Port(), site)
	c := exec.Command(filepath.Join(prefix, "bin", "java"), append(trinoOptions, "-Dconfig=etc/config.properties", "-cp", filepath.Join(home, "lib", "*"), "io.trino.server.TrinoServer")...)
	c.Dir = dir
	b.serve(c)

	try := func(sql string) (rows [][]any, _ error) {
		for method, next := http.MethodPost, site.String()+"/v1/statement"; next != ""; method, sql = http.MethodGet, "" {
			var page struct {
				NextURI string
				Data    [][]any
				Error   *struct{ Message string }
			}
			if err := request(method, next, sql, http.Header{"X-Trino-User": {"bench"}}, &page); err != nil {
				return nil, err
			} else if page.Error != nil {
				return nil, errors.New("trino: " + page.Error.Message)
			}
			rows, next = append(rows, page.Data...), page.NextURI
		}
		return rows, nil
	}
	testenv.Eventually(b, func() error {
		_, err := try(t.inFull("SELECT count(*) FROM @nation, @region"))
		return err
	})
	return func(sql string) [][]any {
		rows, err := try(t.inFull(sql))
		b.must(err)
		return rows
	}
}
