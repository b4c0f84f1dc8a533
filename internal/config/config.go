// Package config reads millrace.yaml, and turns a channel of it into jobs. The
// types here are the one description of the file: its checks and its JSON
// Schema come from their tags.
package config

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// File is the whole file. What only a hub reads is left as it is.
type File struct {
	Locations map[string]Location `yaml:"locations" doc:"Sources and targets, by name"`
	Groups    map[string]Names    `yaml:"groups" doc:"Lists of locations, by name"`
	Channels  map[string]Channel  `yaml:"channels" doc:"What is copied from where to where, by name"`
	Views     yaml.Node           `yaml:"views" doc:"For a hub"`
	Alerts    yaml.Node           `yaml:"alerts" doc:"For a hub"`
}

// Location is a source or a target.
type Location struct {
	URL      string `yaml:"url" doc:"As on the command line"`
	Password string `yaml:"password" doc:"Best given as ${VARIABLE} or ${file:PATH}"`
	Agent    string `yaml:"agent" doc:"For a hub"`

	EncryptTo  Names  `yaml:"encrypt_to" doc:"Files with the public keys that a log is written for"`
	SignWith   Names  `yaml:"sign_with" doc:"Files with the secret keys that sign a log"`
	KeyFile    Names  `yaml:"key_file" doc:"Files with the secret keys that open a log"`
	Trust      Names  `yaml:"trust" doc:"Files with the public keys, one of which has to have signed a log"`
	Passphrase string `yaml:"passphrase" doc:"That of the secret keys"`
}

// Channel is some tables on their way.
type Channel struct {
	From      Names             `yaml:"from" doc:"The source"`
	To        Names             `yaml:"to" doc:"A location, a group or a list"`
	Capture   Capture           `yaml:"capture" doc:"How changes are found"`
	Integrate Integrate         `yaml:"integrate" doc:"How changes are kept"`
	Tables    []Table           `yaml:"tables" doc:"Patterns, or tables with rules. Default: all"`
	Exclude   Names             `yaml:"exclude" doc:"Patterns of tables to leave out"`
	Schemas   map[string]string `yaml:"schemas" doc:"New names of schemas"`
	MaskKey   string            `yaml:"mask_key" doc:"The secret of the mask hash. Default: one kept in --state"`
	Between   Names             `yaml:"between" doc:"For a hub"`
	Conflicts string            `yaml:"conflicts" doc:"For a hub"`
	Compare   yaml.Node         `yaml:"compare" doc:"For a hub"`
}

// Capture is how a channel's or a table's changes are found.
type Capture struct {
	Method     string `yaml:"method" enum:"auto,log,hash,cursor,xmin,table" doc:"auto is the log where it can, else hash"`
	Cursor     string `yaml:"cursor" doc:"A column that rises with each change"`
	Overlap    string `yaml:"overlap" doc:"How far below the cursor rows are read again: 5m, or 1000"`
	Deletes    string `yaml:"deletes" doc:"A query for the keys of deleted rows"`
	Changes    string `yaml:"changes" doc:"The change table; {table} stands for the table's name"`
	Sequence   string `yaml:"sequence" doc:"The change table's column that numbers its entries"`
	Operation  string `yaml:"operation" doc:"The change table's column with I, U or D"`
	MaxDeletes string `yaml:"max_deletes" doc:"The share of a polled table's rows that one run may delete: 20%"`
}

// Integrate is how a channel's targets keep changes.
type Integrate struct {
	Mode          string `yaml:"mode" enum:"mirror,soft-delete,history,append" doc:"Default: mirror"`
	SystemColumns string `yaml:"system_columns" enum:"millrace,fivetran" doc:"Whose names the mode's columns have"`
}

// Table is an entry of a channel's list. A bare text is its name.
type Table struct {
	Name      string            `yaml:"name" doc:"A table, a view or a pattern; with query, the name to give that"`
	Query     string            `yaml:"query" doc:"A SELECT that the source runs"`
	Key       Names             `yaml:"key" doc:"The columns that identify a row"`
	Capture   Capture           `yaml:"capture" doc:"Overrides the channel's"`
	Where     string            `yaml:"where" doc:"An expression that rows must meet"`
	Include   Names             `yaml:"include" doc:"The only columns to copy"`
	Exclude   Names             `yaml:"exclude" doc:"Columns to leave out"`
	Rename    map[string]string `yaml:"rename" doc:"New names of columns"`
	As        string            `yaml:"as" doc:"The table's new name, or schema.name"`
	Types     map[string]string `yaml:"types" doc:"Other types for columns"`
	Compute   map[string]string `yaml:"compute" doc:"New columns, each with its expression"`
	Constants map[string]Scalar `yaml:"constants" doc:"New columns, each with its value"`
	Mask      map[string]Mask   `yaml:"mask" doc:"For each column hash, null or {constant: TEXT}"`
}

// UnmarshalYAML also takes a bare name.
func (t *Table) UnmarshalYAML(n *yaml.Node) error {
	type fields Table
	if n.Kind == yaml.ScalarNode {
		return n.Decode(&t.Name)
	}
	return n.Decode((*fields)(t))
}

// Names is a list, of which a single item may stand bare.
type Names []string

// UnmarshalYAML also takes a bare name.
func (l *Names) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		*l = Names{n.Value}
		return nil
	}
	return n.Decode((*[]string)(l))
}

// Scalar is a constant, spelled as an expression.
type Scalar string

// UnmarshalYAML keeps numbers and truth values apart from text.
func (s *Scalar) UnmarshalYAML(n *yaml.Node) error {
	if *s = Scalar(strconv.Quote(n.Value)); n.ShortTag() == "!!bool" || plainNumber.MatchString(n.Value) && n.ShortTag() != "!!str" {
		*s = Scalar(strings.ToLower(n.Value))
	}
	return nil
}

// plainNumber leaves out what would not print again as it was written, such as 007.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?$`)

// Mask is the word hash or null, or a constant.
type Mask struct {
	Constant *string `yaml:"constant" doc:"The text that every row gets"`
	hash     bool
}

// UnmarshalYAML also takes a bare word.
func (m *Mask) UnmarshalYAML(n *yaml.Node) error {
	type fields Mask
	if m.hash = n.Value == "hash"; n.Kind == yaml.ScalarNode {
		return nil
	}
	return n.Decode((*fields)(m))
}
