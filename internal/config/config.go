package config

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// File is the whole file.
type File struct {
	// Sources and targets, by name.
	Locations map[string]Location `yaml:"locations"`
	// Lists of locations, by name.
	Groups map[string]Names `yaml:"groups"`
	// What is copied from where to where, by name.
	Channels map[string]Channel `yaml:"channels"`
	// Queries, by name.
	Views map[string]View `yaml:"views"`
	// Whom a hub notifies of problems, by name.
	Alerts map[string]Alert `yaml:"alerts"`
}

// Location is a source or a target. The Go names of its fields, and of Capture's and Integrate's, are part of its
// stored fingerprint: see Fingerprints.
type Location struct {
	// The URL, as on the command line.
	URL string `yaml:"url"`
	// Best given as ${VARIABLE} or ${file:PATH}.
	Password string `yaml:"password"`
	// host:port of the agent that reaches the location. The URL and files are then those of the agent's machine.
	Agent string `yaml:"agent"`
	// Who may query its tables besides editors: users, roles as in role:viewer, or groups as in group:sales.
	Readers Names `yaml:"readers"`
	// Which tables some readers get, and which of their rows and values.
	Policies []Policy `yaml:"policies" json:"-"`

	// As a source. Overrides the channel's.
	Capture Capture `yaml:"capture"`
	// As a target. Overrides the channel's.
	Integrate Integrate `yaml:"integrate"`

	// Files with the public keys that a log is written for.
	EncryptTo Names `yaml:"encrypt_to"`
	// Files with the secret keys that sign a log.
	SignWith Names `yaml:"sign_with"`
	// Files with the secret keys that open a log.
	KeyFile Names `yaml:"key_file"`
	// Files with the public keys, one of which has to have signed a log.
	Trust Names `yaml:"trust"`
	// The passphrase of the secret keys.
	Passphrase string `yaml:"passphrase"`

	// The headers of HTTP requests, one in each line, as in Authorization: Bearer ${TOKEN}.
	Headers string `yaml:"headers"`
	// The secret that signs the requests to an HTTP target.
	SigningKey string `yaml:"signing_key"`
}

// Channel says which tables are copied, from which sources to which targets.
type Channel struct {
	// The source: a location, a group or a list.
	From Names `yaml:"from"`
	// A location, a group or a list.
	To Names `yaml:"to"`
	// How changes are found.
	Capture Capture `yaml:"capture"`
	// How changes are kept.
	Integrate Integrate `yaml:"integrate"`
	// Patterns, or tables with rules. Default: all.
	Tables []Table `yaml:"tables"`
	// Patterns of tables to leave out.
	Exclude Names `yaml:"exclude"`
	// New names of schemas.
	Schemas map[string]string `yaml:"schemas"`
	// The target's schema for the tables that schemas does not name. Default: as before, else the source's.
	TargetSchema string `yaml:"target_schema"`
	// The letter case of the target's names. Default: as before, else keep.
	Names string `yaml:"names" enum:"keep,lower"`
	// Other types for the columns of all tables, by their type at the source. A table's own types win.
	Types map[string]string `yaml:"types"`
	// The secret of the mask hash. Default: one kept in --state.
	MaskKey string `yaml:"mask_key"`

	// Gives each table the column _source; with key, in its key. Default: plain with several sources, and else none.
	SourceColumn string `yaml:"source_column" enum:"plain,key"`
	// In place of from and to: sites that are all written to, and kept equal.
	Between Names `yaml:"between"`
	// Between sites: latest, the default, stop or {prefer: SITE}.
	Conflicts Conflicts `yaml:"conflicts"`
	// Between sites: the one whose rows win at first, unless the others are empty or equal.
	Seed string `yaml:"seed"`

	// What is called once changes have landed in a target.
	After After `yaml:"after"`
	// How a hub proves the copies.
	Compare Compare `yaml:"compare"`
	// How a hub keeps the channel's changes.
	Router Router `yaml:"router"`
	// The time zone of the schedules, as in Europe/Paris. Default: UTC.
	Timezone string `yaml:"timezone"`
	// How long a job may make no progress before it is HANGING. Default: 5m.
	HangAfter string `yaml:"hang_after"`
}

// After is what is called once a cycle has changed rows.
type After struct {
	// A URL that gets JSON.
	Webhook string `yaml:"webhook"`
	// A command for the shell. A hub takes it only from --config.
	Command string `yaml:"command"`
}

// Compare is a channel's scheduled comparison.
type Compare struct {
	// A cron line, or on-demand, the default.
	Schedule string `yaml:"schedule"`
	// Write the rows that differ.
	Repair string `yaml:"repair" enum:"true,false"`
	// Compare only counts and checksums.
	Quick string `yaml:"quick" enum:"true,false"`
}

// Router is the limits of a channel's router log.
type Router struct {
	// How long changes stay after all targets have them, as in 72h. Default: not at all.
	Keep string `yaml:"keep"`
	// The size at which the capture stops. Default: 10GB.
	MaxSize string `yaml:"max_size"`
}

// Alert lists conditions, and who is notified of them. An alert without conditions has stopped, missed and compare.
type Alert struct {
	// The channels that it watches. Default: all.
	Channels Names `yaml:"channels"`
	// A job is further behind than this, as in 60s.
	Lag string `yaml:"lag"`
	// A job is in ERROR, FAILED or HANGING, has failed three times in a row, waits for a lock, or leaves a table
	// behind.
	Stopped string `yaml:"stopped" enum:"true,false"`
	// A job did not start at its time.
	Missed string `yaml:"missed" enum:"true,false"`
	// The last comparison found differences, or failed.
	Compare string `yaml:"compare" enum:"true,false"`
	// Less than this share is left of a source's retention, or of a router's max_size, as in 20%.
	LogHeadroom string `yaml:"log_headroom"`
	// A source keeps more log than this for a channel, as in 5GB.
	LogHeld string `yaml:"log_held"`
	// The hub's disk has less free than this, as in 10% or 5GB.
	Disk string `yaml:"disk"`
	// A node of the cluster is down, and was not drained first.
	NodeDown string `yaml:"node_down" enum:"true,false"`

	// A URL that gets JSON.
	Webhook string `yaml:"webhook"`
	// A URL that gets a message in Slack's format.
	Slack string `yaml:"slack"`
	// Mail by SMTP.
	Email Email `yaml:"email"`
	// A URL that is fetched each minute while the hub is well.
	Heartbeat string `yaml:"heartbeat"`
}

// Email is where an alert is mailed.
type Email struct {
	// Addresses.
	To Names `yaml:"to"`
	// An address.
	From string `yaml:"from"`
	// host:port. TLS from the start on port 465, and elsewhere by STARTTLS.
	Server string `yaml:"server"`
	// The user name for the mail server.
	User string `yaml:"user"`
	// The password for the mail server.
	Password string `yaml:"password"`
}

// Capture is how a channel's or a table's changes are found.
type Capture struct {
	// auto is the log where it can, else hash.
	Method string `yaml:"method" enum:"auto,log,hash,cursor,xmin,table"`
	// A column that rises with each change.
	Cursor string `yaml:"cursor"`
	// How far below the cursor rows are read again: 5m, or 1000.
	Overlap string `yaml:"overlap"`
	// A query for the keys of deleted rows.
	Deletes string `yaml:"deletes"`
	// The change table; {table} stands for the table's name.
	Changes string `yaml:"changes"`
	// The change table's column that numbers its entries.
	Sequence string `yaml:"sequence"`
	// The change table's column with I, U or D.
	Operation string `yaml:"operation"`
	// The share of a polled table's rows that one run may delete: 20%.
	MaxDeletes string `yaml:"max_deletes"`

	// What to do when the source's log has lost changes. Not for a single table.
	OnGap string `yaml:"on_gap" enum:"stop,refresh"`
	// What to do when a definition changes. Not for a single table.
	OnSchemaChange string `yaml:"on_schema_change" enum:"follow,stop"`
	// The most rows read in a second. Not for a single table.
	MaxRate string `yaml:"max_rate"`
	// For a hub: continuous, the default, on-demand or a cron line. Not for a single table.
	Schedule string `yaml:"schedule"`
}

// Integrate is how a channel's targets keep changes.
type Integrate struct {
	// How the target keeps changes. Default: mirror.
	Mode string `yaml:"mode" enum:"mirror,soft-delete,history,append"`
	// Whose names the mode's columns have.
	SystemColumns string `yaml:"system_columns" enum:"millrace,fivetran"`

	// What to do with a change that the target refuses. Not for a single table.
	OnError string `yaml:"on_error" enum:"stop,park"`
	// Replace rows that the channel did not put there. Not for a single table.
	Overwrite string `yaml:"overwrite" enum:"true,false"`
	// How many parts of tables are copied at once. Not for a single table.
	Workers string `yaml:"workers"`
	// For a hub: continuous, the default, on-demand or a cron line. Not for a single table.
	Schedule string `yaml:"schedule"`
}

// Table is an entry of a channel's list. A bare text is its name.
type Table struct {
	// A table, a view or a pattern; with query, the name to give that.
	Name string `yaml:"name"`
	// A SELECT that the source runs.
	Query string `yaml:"query"`
	// The columns that identify a row.
	Key Names `yaml:"key"`
	// Overrides the channel's and the location's.
	Capture Capture `yaml:"capture"`
	// Overrides the channel's and the location's.
	Integrate Integrate `yaml:"integrate"`
	// An expression that rows must meet.
	Where string `yaml:"where"`
	// The only columns to copy.
	Include Names `yaml:"include"`
	// Columns to leave out.
	Exclude Names `yaml:"exclude"`
	// New names of columns.
	Rename map[string]string `yaml:"rename"`
	// The table's new name, or schema.name.
	As string `yaml:"as"`
	// Other types for columns.
	Types map[string]string `yaml:"types"`
	// New columns, each with its expression.
	Compute map[string]string `yaml:"compute"`
	// New columns, each with its value.
	Constants map[string]Scalar `yaml:"constants"`
	// For each column hash, null or {constant: TEXT}.
	Mask map[string]Mask `yaml:"mask"`
	// For Iceberg: the columns that divide the files, each alone or as in day(at) or bucket(id, 16).
	PartitionBy Names `yaml:"partition_by"`
	// For Iceberg: the columns that order each file, each alone or as in at desc.
	SortBy Names `yaml:"sort_by"`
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

// Scalar is a constant, written as an expression.
type Scalar string

// UnmarshalYAML keeps numbers and truth values apart from text.
func (s *Scalar) UnmarshalYAML(n *yaml.Node) error {
	*s = Scalar(strconv.Quote(n.Value))
	if n.ShortTag() == "!!bool" || plainNumber.MatchString(n.Value) && n.ShortTag() != "!!str" {
		*s = Scalar(strings.ToLower(n.Value))
	}
	return nil
}

// plainNumber leaves out what would not print again as it was written, such as 007.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?$`)

// Mask is the word hash or null, or a constant.
type Mask struct {
	// The text that every row gets.
	Constant *string `yaml:"constant"`
	hash     bool
}

// UnmarshalYAML also takes a bare word.
func (m *Mask) UnmarshalYAML(n *yaml.Node) error {
	type fields Mask
	m.hash = n.Value == "hash"
	if n.Kind == yaml.ScalarNode {
		return nil
	}
	return n.Decode((*fields)(m))
}

// Hashes reports whether the mask is the word hash.
func (m Mask) Hashes() bool { return m.hash }

// Conflicts is the word latest or stop, or a preferred site.
type Conflicts struct {
	// The site that wins every conflict.
	Prefer string `yaml:"prefer"`
	stop   bool
}

// UnmarshalYAML also takes a bare word.
func (c *Conflicts) UnmarshalYAML(n *yaml.Node) error {
	type fields Conflicts
	if n.Kind != yaml.ScalarNode {
		return n.Decode((*fields)(c))
	}
	if site, prefers := strings.CutPrefix(n.Value, "prefer:"); prefers {
		c.Prefer = strings.TrimSpace(site)
	}
	c.stop = n.Value == "stop"
	return nil
}
