package source

import (
	"context"
	"slices"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/mysql/binlog"
	"github.com/millrace/millrace/internal/connector/mysql/wire"
	"github.com/millrace/millrace/internal/problem"
)

func (s *source) Check(ctx context.Context, tables []*change.Table) ([]*problem.Problem, error) {
	var found problem.List
	for _, t := range tables {
		// A user who may read only some columns sees no others, and no foreign keys.
		_, err := s.query(ctx, "SHOW CREATE TABLE "+wire.Quote(t.Name)+"; SELECT * FROM "+wire.Quote(t.Name)+" LIMIT 0")
		if refused, err := wire.LacksPrivilege(err); refused {
			found.Addf(problem.Config, "%s may not read %s", s.Account, t.Name).In(t.Name).
				Runf("GRANT SELECT ON %s TO %s", wire.Quote(t.Name), s.Account)
		} else if err != nil && !wire.IsMissing(err) {
			return nil, err
		}
	}
	return found, nil
}

func (s *source) CheckLog(ctx context.Context, tables []*change.Table, _ bool) ([]*problem.Problem, error) {
	found, err := s.checkSettings(ctx)
	if err != nil {
		return nil, err
	}
	grants, err := s.checkGrants(ctx, tables)
	return append(found, grants...), err
}

func (s *source) checkSettings(ctx context.Context) (found problem.List, err error) {
	rows, err := s.query(ctx, `SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format', `+
		`'binlog_row_metadata', 'binlog_row_image',
		'binlog_row_value_options', 'log_slave_updates', 'log_replica_updates')`)
	if err != nil {
		return nil, err
	}
	value := map[string]string{}
	for _, r := range rows {
		value[r[0]] = r[1]
	}
	set := func(class problem.Code, name, to, why string) {
		p := found.Addf(class, "%s is %s on %s, so %s", name, value[name], s.Address(), why).
			Fixf("SET PERSIST %s = %s", name, to)
		if s.MariaDB {
			p.Fixf("SET GLOBAL %s = %s; and put the same in the server's option file", name, to)
		}
	}
	if value["log_bin"] != "ON" {
		found.Addf(problem.Config, "log_bin is OFF on %s, so it keeps no log of changes", s.Address()).
			Fixf("put log_bin in the server's option file, and restart it. Or use --capture hash, which needs no log")
	}
	if value["binlog_format"] != "ROW" {
		set(problem.Config, "binlog_format", "'ROW'", "its log does not show changed rows")
		found[len(found)-1].Fix += ". Applications must then connect anew"
	}
	if value["binlog_row_metadata"] != "FULL" {
		set(problem.Config, "binlog_row_metadata", "'FULL'", "its log does not name the columns")
	}
	if value["binlog_row_value_options"] != "" {
		set(problem.Config, "binlog_row_value_options", "''", "its log has only parts of JSON values")
	}
	if !strings.HasPrefix(value["binlog_row_image"], "FULL") {
		set(problem.Warning, "binlog_row_image", "'FULL'", "some changes will need their table copied again")
	}
	short, err := s.checkRetention(ctx)
	if err != nil {
		return nil, err
	}
	found = append(found, short...)
	if value["log_slave_updates"] == "OFF" || value["log_replica_updates"] == "OFF" {
		replica, err := s.isReplica(ctx)
		if err != nil {
			return nil, err
		}
		if replica {
			found.Addf(problem.Config, "%s is a replica that does not log what it replicates", s.Address()).
				Fixf("connect to the primary, or put log_slave_updates in the server's option file and restart it")
		}
	}
	return found, nil
}

func (s *source) isReplica(ctx context.Context) (bool, error) {
	if s.MariaDB {
		// Its status needs one more privilege.
		rows, err := s.query(ctx,
			"SELECT @@gtid_slave_pos <> '' AND @@gtid_current_pos <> @@gtid_binlog_pos UNION ALL "+
				"SELECT variable_value > 0 FROM information_schema.global_status "+
				"WHERE variable_name = 'SLAVES_RUNNING'")
		return slices.ContainsFunc(rows, func(r []string) bool { return r[0] == "1" }), err
	}
	rows, err := s.query(ctx, "SHOW REPLICA STATUS")
	_, err = wire.LacksPrivilege(err)
	return len(rows) > 0, err
}

func (s *source) checkFilters(only, ignored string, tables []*change.Table) (found problem.List) {
	const fix = "remove them from the server's option file, and restart it"
	schemas := []string{s.DefaultSchema()}
	for _, t := range tables {
		for _, e := range fingerprintOf(t).Above {
			schemas = append(schemas, e.Parent.Schema)
		}
	}
	for _, schema := range schemas {
		if only != "" && !slices.Contains(strings.Split(only, ","), schema) ||
			slices.Contains(strings.Split(ignored, ","), schema) {
			found.Addf(problem.Config, "binlog_do_db or binlog_ignore_db keeps %s out of the log", schema).Fixf(fix)
		}
	}
	if only+ignored != "" {
		found.Addf(problem.Warning, "under binlog_do_db or binlog_ignore_db, a TRUNCATE or other DDL is missed if its "+
			"session uses a database that is not logged").
			Fixf(fix)
	}
	return found
}

func (s *source) checkGrants(ctx context.Context, tables []*change.Table) (found problem.List, _ error) {
	var lacking []string
	status, err := s.status(ctx)
	refused, err := wire.LacksPrivilege(err)
	if err != nil {
		return nil, err
	}
	if refused {
		lacking = append(lacking, "REPLICATION CLIENT")
	} else if status != nil {
		found = s.checkFilters(status[2], status[3], tables)
	}
	// The server looks at the privilege before it finds that there is no such file.
	d, err := binlog.OpenDump(ctx, s.Server, "?", binlog.FirstEvent)
	if err == nil {
		_, err = d.Next(ctx)
		d.Close()
	}
	if refused, err := wire.LacksPrivilege(err); refused {
		lacking = append(lacking, "REPLICATION SLAVE")
	} else if problem.Is(err, problem.Transient) &&
		wire.ErrorCode(err) != protocol.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return nil, err
	}
	if len(lacking) > 0 {
		found.Addf(problem.Config, "%s may not read the log of %s", s.Account, s.Address()).
			Runf("GRANT %s ON *.* TO %s", strings.Join(lacking, ", "), s.Account)
	}

	at := slices.IndexFunc(tables, isLate)
	class, why := problem.Config, "its engine has no snapshots"
	if at < 0 {
		at = slices.IndexFunc(tables, func(t *change.Table) bool { return len(t.Key) == 0 || len(t.Links) > 0 })
		class, why = problem.Warning, "it cannot be copied while it changes without a pause"
	}
	if at < 0 {
		return found, nil
	}
	// Again the privilege comes first, so this takes no lock.
	_, err = s.query(ctx,
		"LOCK TABLES "+wire.Quote(change.Name{Schema: s.DefaultSchema(), Table: "millrace_stage_none"})+" READ")
	if wire.ErrorCode(err) == protocol.ER_DBACCESS_DENIED_ERROR {
		found.Addf(class, "%s may not lock %s, and %s", s.Account, tables[at].Name, why).
			Runf("GRANT LOCK TABLES ON %s.* TO %s", wire.Ident(s.DefaultSchema()), s.Account)
	} else if wire.ErrorCode(err) == 0 {
		return found, err
	}
	return found, nil
}
