package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reference is ${VARIABLE} or ${file:PATH}. With a second $ in front it stands for itself.
var reference = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// decode replaces the references in a node, and fills a value from it. Only the variables that a command uses have to
// be set.
func (d *Document) decode(n *yaml.Node, into any) error {
	expanded, err := d.expand(n)
	if err == nil {
		err = (&Document{path: d.path, flat: d.flat}).check(expanded, reflect.TypeOf(into).Elem(), "", "the entry")
	}
	if err == nil && expanded.Decode(into) != nil {
		return d.errorAt(n, "this cannot be read")
	}
	return err
}

func (d *Document) expand(n *yaml.Node) (_ *yaml.Node, err error) {
	out := *resolved(n)
	out.Content = slices.Clone(out.Content)
	for i := 0; i < len(out.Content) && err == nil; i++ {
		out.Content[i], err = d.expand(out.Content[i])
	}
	out.Value = reference.ReplaceAllStringFunc(out.Value, func(text string) string {
		if strings.HasPrefix(text, "$$") {
			return text[1:]
		}
		name := text[2 : len(text)-1]
		if storedForm.MatchString(text) {
			return text
		}
		if d.closed {
			err = d.errorAt(n, "a hub does not read its own environment or files for a definition that it is sent").
				Fixf("send the value, as millrace apply does, or write $${…} to keep the text")
			return ""
		}
		path, isFile := strings.CutPrefix(name, "file:")
		if !isFile {
			value, set := os.LookupEnv(name)
			if !set {
				err = d.errorAt(n, "the variable %s is not set", name).
					Fixf("export it, or write $%s to keep the text", text)
			}
			return value
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(d.path), path)
		}
		value, failed := os.ReadFile(path)
		if failed != nil {
			err = d.errorAt(n, "%v", failed).Fixf("name a file, from the folder of this one")
		}
		return strings.TrimRight(string(value), "\r\n")
	})
	return &out, err
}
