package odbc_test

import (
	"os"
	"testing"

	"github.com/millrace/millrace/internal/connector/conformance"
	"github.com/millrace/millrace/internal/connector/odbc"
	"github.com/millrace/millrace/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func TestConformance(t *testing.T) {
	conformance.RunRelay(t, conformance.Relay{Driver: odbc.Driver, New: func(t testing.TB, _ string) (target, source string) {
		url := testenv.New(t, "postgres").ODBC()
		return url, url
	}})
}
