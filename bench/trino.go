package main

import (
	"fmt"
	"net/url"

	"github.com/millrace/millrace/internal/testenv"
)

// trinoOptions are the usual ones for its JVM, with four times the memory of a hub's engine.
var trinoOptions = []string{
	"-server", "-Xms8G", "-Xmx8G", "-XX:G1HeapRegionSize=32M", "-XX:+ExplicitGCInvokesConcurrent",
	"-XX:+ExitOnOutOfMemoryError", "-XX:-OmitStackTraceInFastThrow",
	"-XX:ReservedCodeCacheSize=512M", "-XX:PerMethodRecompilationCutoff=10000",
	"-XX:PerBytecodeRecompilationCutoff=10000",
	"-Djdk.nio.maxCachedBufferSize=2000000", "-XX:+UnlockDiagnosticVMOptions", "-XX:-G1UsePreventiveGC",
}

// trino starts one node, with both connectors in their defaults.
func (b *bench) trino(t tpch) asker {
	catalog := func(connector string, db *testenv.DB, path string) string {
		u, err := url.Parse(db.URL)
		b.must(err)
		return fmt.Sprintf("%s\nconnection-url=jdbc:%[1]s://%s/%s\nconnection-user=%s\nconnection-password=%s",
			connector, u.Host, path, u.User.Username(), testenv.Password)
	}
	server, err := testenv.NewTrino(map[string]string{
		"sales":   catalog("postgresql", t.sales, t.sales.Name),
		"parties": catalog("mariadb", t.parties, ""),
	}, append(trinoOptions, fmt.Sprintf("-Dquery.max-run-time=%.3fs", timeout.Seconds()))...)
	b.must(err)
	b.Cleanup(server.Remove)
	testenv.Eventually(b, func() error {
		_, err := server.AskTrino(t.inFull("SELECT count(*) FROM @nation, @region"))
		return err
	})
	return func(sql string) ([][]any, error) { return server.AskTrino(t.inFull(sql)) }
}
