package config

import (
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/expr-lang/expr/parser"
	"go.yaml.in/yaml/v3"
)

var (
	namesType           = reflect.TypeFor[Names]()
	tableType, maskType = reflect.TypeFor[Table](), reflect.TypeFor[Mask]()
	conflictsType       = reflect.TypeFor[Conflicts]()
)

var neverEmpty = []string{"tables", "include", "exclude", "where", "mask", "mask_key", "query", "key", "policies"}

// check compares a node with the type that it is to fill. Its errors quote keys, but no value that could be a secret.
func (d *Document) check(n *yaml.Node, t reflect.Type, enum, name string) error {
	d.values++
	if d.values > maxValues {
		return d.errorAt(n, "with its aliases the file has more than %d values", maxValues)
	}
	n = resolved(n)
	scalar := n.Kind == yaml.ScalarNode
	switch {
	case scalar && t == maskType:
		return d.checkMask(n, name)
	case scalar && t == conflictsType:
		return d.checkConflicts(n)
	case lacksValue(n, t, name):
		return d.errorAt(n, "%s has no value", name).Fixf("give it one, or remove it")
	case n.ShortTag() == "!!null", scalar && (t == namesType || t == tableType):
		return nil
	case t.Kind() == reflect.String || t.Kind() == reflect.Pointer:
		return d.checkScalar(n, t, enum, name)
	case t.Kind() == reflect.Slice:
		return d.checkList(n, t, name)
	case n.Kind != yaml.MappingNode:
		return d.errorAt(n, "%s takes keys with values", name).Fixf("write it as {key: value}, or a key to a line")
	}
	return d.checkKeys(n, t, name)
}

// lacksValue reports whether a key was left empty that needs a value. An empty rule must not pass for no rule.
func lacksValue(n *yaml.Node, t reflect.Type, name string) bool {
	if slices.Contains(neverEmpty, name) && len(n.Content)+len(n.Value) == 0 {
		return true
	}
	return n.ShortTag() == "!!null" && (t.Kind() != reflect.Struct || t == tableType)
}

func (d *Document) checkMask(n *yaml.Node, column string) error {
	if n.Value == "hash" || n.Value == "null" || n.Value == "~" {
		return nil
	}
	return d.errorAt(n, "the mask of %s is unknown", column).Fixf("write hash, null or {constant: TEXT}")
}

func (d *Document) checkConflicts(n *yaml.Node) error {
	site, prefers := strings.CutPrefix(n.Value, "prefer:")
	namesSite := prefers && strings.TrimSpace(site) != ""
	if n.Value == "latest" || n.Value == "stop" || namesSite || reference.MatchString(n.Value) {
		return nil
	}
	return d.errorAt(n, "conflicts cannot be %q", n.Value).Fixf("write latest, stop or {prefer: SITE}")
}

func (d *Document) checkScalar(n *yaml.Node, t reflect.Type, enum, name string) error {
	if n.Kind != yaml.ScalarNode {
		return d.errorAt(n, "%s takes a single value", name).Fixf("put it in quotes if it has any of { } [ ] : #")
	}
	if reference.MatchString(n.Value) {
		return nil // it is checked again once the reference is replaced
	}
	words := strings.Split(enum, ",")
	if enum != "" && !slices.Contains(words, n.Value) {
		return d.errorAt(n, "%s cannot be %q", name, n.Value).Fixf("write %s", strings.Join(words, " or "))
	}
	if name != "where" || t == reflect.TypeFor[SQL]() {
		return nil
	}
	if _, err := parser.Parse(n.Value); err != nil {
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		return d.errorAt(n, "%s", firstLine).Fixf("write it in expr-lang, as in country == 'FR' && total > 0")
	}
	return nil
}

func (d *Document) checkList(n *yaml.Node, t reflect.Type, name string) error {
	if n.Kind != yaml.SequenceNode {
		return d.errorAt(n, "%s takes a list", name).Fixf("write it as [a, b], or an item to a line after -")
	}
	for _, item := range n.Content {
		if err := d.check(item, t.Elem(), "", "an item of "+name); err != nil {
			return err
		}
	}
	return nil
}

func (d *Document) checkKeys(n *yaml.Node, t reflect.Type, name string) (err error) {
	seen := map[string]bool{}
	fields := fieldsOf(t)
	for i := 0; i < len(n.Content) && err == nil; i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		switch {
		case key.Value == "<<" && resolved(value).Kind == yaml.MappingNode && len(resolved(value).Content) > 0 &&
			resolved(value).Line < n.Line:
			err = d.check(value, t, "", name)
		case seen[key.Value]:
			return d.errorAt(key, "%s is given twice in %s", key.Value, name).Fixf("join the two")
		case t.Kind() == reflect.Map:
			err = d.check(value, t.Elem(), "", key.Value)
		default:
			var keys []string
			for _, f := range fields {
				keys = append(keys, f.Tag.Get("yaml"))
			}
			at := slices.Index(keys, key.Value)
			if at < 0 && value.ShortTag() == "!!null" { // as a part of a password would be
				return d.errorAt(key, "%s has an unknown key without a value", name).
					Fixf("put a space after each colon, and quotes around a value that has a comma")
			}
			if at < 0 {
				return d.errorAt(key, "%s has no key %q", name, key.Value).
					Fixf("the nearest is %s", nearest(key.Value, keys))
			}
			err = d.check(value, fields[at].Type, fields[at].Tag.Get("enum"), key.Value)
		}
		seen[key.Value] = true
	}
	return err
}

// fieldsOf lists the keys of a struct.
func fieldsOf(t reflect.Type) (fields []reflect.StructField) {
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		if f := t.Field(i); f.IsExported() {
			fields = append(fields, f)
		}
	}
	return fields
}

func nearest(word string, known []string) string {
	if len(known) == 0 {
		return "none"
	}
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(word[:min(len(word), 100)]), strings.ToLower(other))
	}
	return slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
}
