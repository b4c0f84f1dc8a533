package mysql

import (
	"os"
	"testing"

	"github.com/millrace/millrace/internal/connector/conformance"
	"github.com/millrace/millrace/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func eachEngine(t *testing.T, test func(t *testing.T, engine string)) {
	t.Parallel()
	for _, engine := range []string{"mariadb", "mysql"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, engine)
		})
	}
}

func TestConformance(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		conformance.Run(t, conformance.Subject{Driver: Driver, New: func(t testing.TB) *testenv.DB { return testenv.New(t, engine) }})
	})
}
