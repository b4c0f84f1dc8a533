package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/testenv"
)

const generated = "This page is made by `go test ./internal/cli -update`.\n"

func commandPage(page *strings.Builder, c *cobra.Command) {
	if c.Hidden {
		return
	}
	if c.HasParent() {
		fmt.Fprintf(page, "\n## %s\n\n%s.\n", c.CommandPath(), c.Short)
	}
	if !c.HasParent() {
		fmt.Fprintf(page, "\nEvery command takes:\n\n```\n%s```\n", c.PersistentFlags().FlagUsages())
	} else if c.HasAvailableLocalFlags() {
		fmt.Fprintf(page, "\n```\n%s %s\n%s```\n", c.Parent().CommandPath(), c.Use, c.LocalFlags().FlagUsages())
	}
	for _, inner := range c.Commands() {
		commandPage(page, inner)
	}
}

type jsonSchema struct {
	Description string
	Enum        []string
	Items       *jsonSchema
	Properties  map[string]*jsonSchema
	Others      json.RawMessage `json:"additionalProperties"`
}

// keyPage describes each kind of entry once, under the first key that has it.
func keyPage(page *strings.Builder, s *jsonSchema, name string, seen map[string]bool) {
	inner := new(jsonSchema)
	if s.Items != nil {
		s = s.Items
	} else if json.Unmarshal(s.Others, inner) == nil {
		s = inner
	}
	keys := slices.Sorted(maps.Keys(s.Properties))
	if len(keys) == 0 || seen[name] {
		return
	}
	seen[name] = true
	fmt.Fprintf(page, "\n## %s\n\n| Key | Meaning | One of |\n|---|---|---|\n", name)
	for _, key := range keys {
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", key, s.Properties[key].Description,
			strings.Join(s.Properties[key].Enum, ", "))
	}
	for _, key := range keys {
		keyPage(page, s.Properties[key], key, seen)
	}
}

func TestReferencesAreCurrent(t *testing.T) {
	var commands, keys strings.Builder
	var file jsonSchema
	if err := json.Unmarshal(config.Schema(), &file); err != nil {
		t.Fatal(err)
	}
	commandPage(&commands, (&app{console: newConsole(io.Discard)}).root())
	keyPage(&keys, &file, "The file", map[string]bool{})
	testenv.Golden(t, "../../docs/command-reference.md", "# Command reference\n\n"+generated+commands.String())
	testenv.Golden(t, "../../docs/configuration-reference.md", "# Configuration reference\n\n"+generated+keys.String())
}
