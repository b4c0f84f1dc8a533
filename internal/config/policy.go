package config

// Policy gives some readers of a view only some rows, and masked columns. Editors are exempt.
type Policy struct {
	// To whom it applies: users, roles as in role:viewer, or groups as in group:sales. Default: all.
	Readers Names `yaml:"readers"`
	// In a location: the tables that it is for, as in orders or sales.*. Its readers can name no others.
	Tables Names `yaml:"tables"`
	// A condition in SQL that their rows must meet, as in owner = current_user.
	Where SQL `yaml:"where"`
	// For each column hash, null or {constant: TEXT}.
	Mask map[string]Mask `yaml:"mask"`
}

// SQL is a text in PostgreSQL's dialect.
type SQL string
