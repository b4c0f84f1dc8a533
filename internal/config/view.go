package config

// View is a query with a name.
type View struct {
	// One SELECT over locations and other views.
	Query string `yaml:"query"`
	// Why the view is refused. An upgrade sets it if the query may now mean something else: check that, and remove it.
	NeedsReview string `yaml:"needs_review"`
	// A Trino location that runs the query, which is then in its SQL.
	At string `yaml:"at"`
	// What it shows, for the catalog.
	Description string `yaml:"description"`
	// The descriptions of its columns, by their names. Default: the source's comment.
	Columns map[string]string `yaml:"columns"`
	// Who may query it besides editors: users, roles as in role:viewer, or groups as in group:sales.
	Readers Names `yaml:"readers"`
	// What some readers get in place of all rows and values.
	Policies []Policy `yaml:"policies"`
	// How a hub caches it.
	Cache Cache `yaml:"cache"`
}

// Cache is how a view's rows are kept.
type Cache struct {
	// partial keeps answers, full all its rows, and live its tables, which are kept current.
	Mode string `yaml:"mode" enum:"partial,full,live"`
	// How old its rows may be, as in 5m. Default: 5m if partial, and else any age.
	TTL string `yaml:"ttl"`
	// The most that a partial cache holds. Default: 64MB.
	Size string `yaml:"size"`
	// When a full cache is loaded: a cron line, or on-demand, the default.
	Schedule string `yaml:"schedule"`
	// The time zone of the schedule. Default: UTC.
	Timezone string `yaml:"timezone"`
	// A PostgreSQL location that holds it, and that servers can share. Default: a file in --state.
	Location string `yaml:"location"`
}

// View reads a view, which has to exist.
func (d Definitions) View(name string) (v View, _ error) {
	n, _ := d.entry(Views, name)
	err := d.decode(n, &v)
	return v, err
}
