package cli

import "testing"

func TestTheDropHintLeadsToTheSamePlaceWithoutSecrets(t *testing.T) {
	for location, want := range map[string]string{
		"postgres://app:hush@db/shop":                       "postgres://app@db/shop",
		"postgres:///shop?host=/run/pg&port=5433":           "postgres:///shop?host=/run/pg&port=5433",
		"postgres:///shop?password=hush&host=%2Frun":        "postgres:///shop?host=%2Frun",
		"postgres://db/shop?sslpassword=hush&sslmode=allow": "postgres://db/shop?sslmode=allow",
		"postgres://db/shop?primary=app:hush%40main":        "postgres://db/shop",
		"postgres://app:hu?host=sh&x@db/shop":               "postgres://…db/shop",
		"mysql://app:hush@db/shop?socket=/run/my.sock":      "mysql://app@db/shop?socket=/run/my.sock",
		"iceberg:s3://acme/lake?catalog=glue":               "iceberg:s3://acme/lake?catalog=glue",
		"https://example.com/hush?user=hush":                "https://example.com/…",
		"odbc:DSN=shop;PWD=hu?host=sh":                      "odbc:…",
	} {
		if got := withoutSecrets(location); got != want {
			t.Errorf("%s is shown as %s, want %s", location, got, want)
		}
	}
}
