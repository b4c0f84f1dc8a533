package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
)

// Kind is a part of the file.
type Kind string

// The kinds that a hub has.
const (
	Locations Kind = "locations"
	Groups    Kind = "groups"
	Channels  Kind = "channels"
	Views     Kind = "views"
	Alerts    Kind = "alerts"
)

// Kinds are in the order of a file.
var Kinds = []Kind{Locations, Groups, Channels, Views, Alerts}

// Definitions is a file as a hub keeps it: without references, aliases and comments. It is immutable; its methods
// return changed copies.
type Definitions struct{ *Document }

func definitions(root *yaml.Node) Definitions {
	return Definitions{&Document{path: "the hub", root: root, closed: true, flat: true}}
}

// Empty returns the definitions of a new hub.
func Empty() Definitions { return definitions(&yaml.Node{Kind: yaml.MappingNode}) }

// Read parses definitions that came from elsewhere, and so may not refer to variables or files of this machine.
func Read(text []byte) (Definitions, error) {
	d, err := parse("the definitions", text, reflect.TypeFor[File]())
	if err != nil {
		return Definitions{}, err
	}
	d.closed = true
	return d.Definitions()
}

// ReadEntry is Read for one entry in JSON, which has escapes that YAML lacks.
func ReadEntry(kind Kind, name string, text []byte) (Definitions, error) {
	var value any
	in := json.NewDecoder(bytes.NewReader(text))
	in.UseNumber()
	if in.Decode(&value) != nil {
		return Definitions{}, problem.Newf(problem.Config, "the definition is no JSON")
	}
	text, _ = json.Marshal(map[Kind]map[string]any{kind: {name: value}}) // it has just been read
	d, err := Read(text)
	if err == nil {
		tidy(d.root)
	}
	return d, err
}

// tidy makes JSON look like a file that a person has written.
func tidy(n *yaml.Node) {
	n.Style = 0
	for _, inner := range n.Content {
		tidy(inner)
	}
	for _, first := range []string{"to", "from", "url", "query", "name"} {
		if value, _ := child(n, first); value != nil {
			set(n, first, nil)
			n.Content = slices.Insert(n.Content, 0, scalar(first), value)
		}
	}
}

// Escape doubles the $ of anything in a text that would be read as a reference.
func Escape(text string) string {
	return reference.ReplaceAllStringFunc(text, func(part string) string { return "$" + part })
}

// Definitions replaces all references.
func (d *Document) Definitions() (Definitions, error) {
	root, err := d.expand(d.root)
	if err == nil {
		err = (&Document{path: d.path}).check(root, reflect.TypeFor[File](), "", "the file")
	}
	if err != nil {
		return Definitions{}, err
	}
	flatten(root)
	if root.Kind != yaml.MappingNode {
		return Empty(), nil
	}
	return definitions(root), nil
}

// flatten removes the anchors, comments and merge keys from a node whose references have been replaced.
func flatten(n *yaml.Node) {
	n.Anchor = ""
	n.HeadComment = ""
	n.LineComment = ""
	n.FootComment = ""
	if !storedForm.MatchString(n.Value) {
		n.Value = Escape(n.Value)
	}
	for _, inner := range n.Content {
		flatten(inner)
	}
	if merged, _ := child(n, "<<"); merged != nil {
		set(n, "<<", nil)
		for pair := range slices.Chunk(merged.Content, 2) {
			if own, _ := child(n, pair[0].Value); own == nil {
				set(n, pair[0].Value, pair[1])
			}
		}
	}
}

// Text is the YAML, secrets included.
func (d Definitions) Text() []byte {
	var text bytes.Buffer
	out := yaml.NewEncoder(&text)
	out.SetIndent(2)
	_ = out.Encode(d.root) // it was read as YAML
	return text.Bytes()
}

func (d Definitions) entry(kind Kind, name string) (*yaml.Node, []string) {
	all, _ := child(d.root, string(kind))
	return child(all, name)
}

// Names lists the entries of a kind, sorted.
func (d Definitions) Names(kind Kind) []string {
	_, names := d.entry(kind, "")
	slices.Sort(names)
	return names
}

// Value returns an entry as JSON would have it, or nil.
func (d Definitions) Value(kind Kind, name string) any {
	n, _ := d.entry(kind, name)
	return valueOf(n)
}

func valueOf(n *yaml.Node) (value any) {
	switch {
	case n == nil:
	case n.Kind == yaml.MappingNode:
		fields := map[string]any{}
		for pair := range slices.Chunk(n.Content, 2) {
			fields[pair[0].Value] = valueOf(pair[1])
		}
		return fields
	case n.Kind == yaml.SequenceNode:
		items := []any{}
		for _, item := range n.Content {
			items = append(items, valueOf(item))
		}
		return items
	case n.ShortTag() != "!!null" && n.ShortTag() != "!!bool" && !plainNumber.MatchString(n.Value),
		n.Decode(&value) != nil:
		return n.Value
	}
	return value
}

// Without leaves out an entry.
func (d Definitions) Without(kind Kind, name string) Definitions {
	root := clone(d.root)
	if all, _ := child(root, string(kind)); all != nil {
		set(all, name, nil)
		if len(all.Content) == 0 {
			set(root, string(kind), nil)
		}
	}
	return definitions(root)
}

// WithoutReader takes a user out of the readers of all locations and views.
func (d Definitions) WithoutReader(user string) Definitions {
	next := definitions(clone(d.root))
	isUser := func(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Value == Escape(user) }
	for _, kind := range []Kind{Locations, Views} {
		for _, name := range next.Names(kind) {
			entry, _ := next.entry(kind, name)
			readers, _ := child(entry, "readers")
			if readers == nil {
				continue
			}
			named := slices.ContainsFunc(readers.Content, isUser)
			readers.Content = slices.DeleteFunc(readers.Content, isUser)
			if isUser(readers) || named && len(readers.Content) == 0 {
				set(entry, "readers", nil)
			}
		}
	}
	return next
}

// WithValue sets one key of an entry to a text.
func (d Definitions) WithValue(kind Kind, name, key, value string) Definitions {
	next := definitions(clone(d.root))
	entry, _ := next.entry(kind, name)
	set(entry, key, scalar(Escape(value)))
	return next
}

// With adds the entries of other, replacing entries of the same name.
func (d Definitions) With(other Definitions) Definitions {
	root := clone(d.root)
	for _, kind := range Kinds {
		for _, name := range other.Names(kind) {
			all, _ := child(root, string(kind))
			if all == nil {
				all = &yaml.Node{Kind: yaml.MappingNode}
				set(root, string(kind), all)
			}
			entry, _ := other.entry(kind, name)
			set(all, name, clone(entry))
		}
	}
	root.Style = 0
	return definitions(root)
}

// Overridden replaces single keys by those in others, in the entries that both have. It also names the entries that
// only others has.
func (d Definitions) Overridden(others Definitions) (_ Definitions, unused []string) {
	out := definitions(clone(d.root))
	for _, kind := range Kinds {
		for _, name := range others.Names(kind) {
			own, _ := out.entry(kind, name)
			switch other, _ := others.entry(kind, name); {
			case own == nil:
				unused = append(unused, string(kind)+"."+name)
			case own.Kind != yaml.MappingNode || other.Kind != yaml.MappingNode:
				*own = *clone(other)
			default:
				// A password in the new URL replaces the old one.
				other = clone(other)
				if address, _ := child(other, "url"); address != nil {
					movePassword(other, address)
				}
				for pair := range slices.Chunk(other.Content, 2) {
					set(own, pair[0].Value, pair[1])
				}
			}
		}
	}
	return out, unused
}

// Change is what happens to an entry.
type Change struct {
	Action string `json:"action" enum:"add,change,remove"`
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
}

func (c Change) String() string {
	return c.Action + " " + strings.TrimSuffix(string(c.Kind), "s") + " " + c.Name
}

// Changes lists what next does to the entries.
func (d Definitions) Changes(next Definitions) []Change {
	changes := []Change{}
	for _, kind := range Kinds {
		for _, name := range next.Names(kind) {
			if was, _ := d.entry(kind, name); was == nil {
				changes = append(changes, Change{"add", kind, name})
			} else if !reflect.DeepEqual(valueOf(was), next.Value(kind, name)) {
				changes = append(changes, Change{"change", kind, name})
			}
		}
		for _, name := range d.Names(kind) {
			if now, _ := next.entry(kind, name); now == nil {
				changes = append(changes, Change{"remove", kind, name})
			}
		}
	}
	return changes
}

// ValidName matches the names of hubs and their entries, which become parts of paths.
var ValidName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// Check finds what is wrong with the names, and with locations and groups, also those that no channel uses.
func (d Definitions) Check(drivers connector.Registry) (err error) {
	for _, kind := range Kinds {
		for _, name := range d.Names(kind) {
			members := Names{name}
			switch {
			case !ValidName.MatchString(name):
				return problem.Newf(problem.Config, "%s: %q cannot be a name", kind, name).
					Fixf("use up to 64 letters, digits, _ and -")
			case kind == Groups:
				members, err = d.members(d.root, members)
			case kind != Locations:
				continue
			}
			for i := 0; i < len(members) && err == nil; i++ {
				_, _, err = d.location(d.root, members[i], drivers)
			}
			if err != nil {
				return Within(kind, name, err)
			}
		}
	}
	return nil
}

// Within puts the kind and name of an entry before an error, and gives it the code Config.
func Within(kind Kind, name string, err error) error {
	return problem.Newf(problem.Config, "%s",
		fmt.Sprintf("%s %s: %v", strings.TrimSuffix(string(kind), "s"), name, err))
}

// Location parses a location, and also returns its settings.
func (d Definitions) Location(name string, drivers connector.Registry) (connector.Location, Location, error) {
	return d.location(d.root, name, drivers)
}

// Alert reads an alert, which has to exist.
func (d Definitions) Alert(name string) (a Alert, _ error) {
	n, _ := d.entry(Alerts, name)
	err := d.decode(n, &a)
	return a, err
}
