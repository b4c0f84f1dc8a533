package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/scratch"
)

// source has a table for each topic with a row. Its columns are those of the newest message, and its rows what all messages leave.
type source struct {
	*cluster
	mu sync.Mutex
	// shapes has what each topic's newest message has shown.
	shapes map[string]*shape
}

type shape struct {
	ends []int64
	// def is nil for a topic without a row, and err tells why one cannot be read.
	def  *change.Table
	name change.Name
	err  error
}

// Source implements connector.Location.
func (l *location) Source(ctx context.Context, o connector.Options) (connector.Source, error) {
	c, err := l.open(ctx, o)
	if err != nil {
		return nil, err
	}
	return &source{cluster: c, shapes: map[string]*shape{}}, nil
}

func (s *source) DefaultSchema() string { return cmp.Or(s.chosen["schema"], "public") }

// moment is the topics at one time.
type moment struct {
	topics map[string]kmsg.MetadataResponseTopic
	ends   offsets
}

func (s *source) now(ctx context.Context) (m moment, err error) {
	// Debezium tells of transactions in a topic of that name.
	m.topics, err = s.topics(ctx, func(topic string) bool {
		return strings.HasPrefix(topic, s.prefix+".") && topic != s.prefix+".transaction"
	})
	if err == nil {
		m.ends, err = s.list(ctx, committed, m.topics)
	}
	return m, err
}

func (s *source) nameOf(topic string) change.Name {
	rest := topic[len(s.prefix)+1:]
	if at := strings.Index(rest, "."); at > 0 {
		return change.Name{Schema: rest[:at], Table: rest[at+1:]}
	}
	return change.Name{Schema: s.DefaultSchema(), Table: rest}
}

// shape looks at ever more of a topic's last messages, until one has a row.
func (s *source) shape(ctx context.Context, topic string, m moment) (*shape, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, ends := s.shapes[topic], offsets{topic: m.ends[topic]}
	if was != nil && slices.Equal(was.ends, ends[topic]) {
		return was, nil
	}
	starts, err := s.list(ctx, first, map[string]kmsg.MetadataResponseTopic{topic: m.topics[topic]})
	found := &shape{ends: ends[topic], name: s.nameOf(topic)}
	var newest *message
	for window, from := int64(8), ends.clone(); err == nil && found.def == nil && found.err == nil && !starts.reached(from); window *= 16 {
		for p := range from[topic] {
			from[topic][p] = max(starts.at(topic, p), ends[topic][p]-window)
		}
		var d decoder
		err = s.read(ctx, from, ends, func(r *kgo.Record) error {
			message, err := d.parse(r)
			var def *change.Table
			if err == nil {
				def, err = message.table()
			}
			if found.err = cmp.Or(found.err, err); def != nil && (newest == nil || r.Partition == newest.Partition || cmp.Or(r.Timestamp.Compare(newest.Timestamp), len(def.Columns)-len(found.def.Columns)) > 0) {
				newest, found.def = message, def
			}
			return nil
		})
	}
	if err != nil {
		return nil, err
	} else if def := found.def; def != nil {
		// A topic's name has lost some characters of its table's.
		if exact := newest.source.Table; illegal.ReplaceAllString(exact, "_") == found.name.Table {
			found.name.Table = exact
		}
		def.Name, def.DefaultSchema, def.Fingerprint = found.name, found.name.Schema == s.DefaultSchema() || found.name.Schema == cmp.Or(s.chosen["schema"], "main"), spelled(topic)
		if len(def.Key) == 0 {
			def.Unlogged, def.Parted, def.Lenient = "its messages have no key", true, false
		}
	} else if was != nil && found.err == nil { // all have expired
		found.def, found.name = was.def, was.name
	}
	s.shapes[topic] = found
	return found, nil
}

func topicIn(def *change.Table) string { return strings.Trim(string(def.Fingerprint), `"`) }

// describe returns the shapes of the topics that are tables. With names, it looks only at those that may be of them.
func (s *source) describe(ctx context.Context, m moment, names []change.Name) (map[change.Name]*shape, error) {
	wanted, found := map[change.Name]bool{}, map[change.Name]*shape{}
	for _, name := range names {
		wanted[change.Name{Schema: name.Schema, Table: illegal.ReplaceAllString(name.Table, "_")}] = true
	}
	for topic := range m.topics {
		if names != nil && !wanted[s.nameOf(topic)] {
			continue
		} else if one, err := s.shape(ctx, topic, m); err != nil {
			return nil, err
		} else if one.def != nil || one.err != nil {
			found[one.name] = one
		}
	}
	return found, nil
}

func (s *source) Tables(ctx context.Context) ([]change.Name, error) {
	m, err := s.now(ctx)
	if err != nil {
		return nil, err
	}
	found, err := s.describe(ctx, m, nil)
	return slices.SortedFunc(maps.Keys(found), func(a, b change.Name) int { return strings.Compare(a.String(), b.String()) }), err
}

func (s *source) Describe(ctx context.Context, names []change.Name) (map[change.Name]*change.Table, error) {
	snap, err := s.snapshot(ctx, names)
	return snap.defs, err
}

func (s *source) Check(context.Context, []*change.Table) ([]*connector.Problem, error) {
	return nil, nil
}

func (s *source) Snapshot(ctx context.Context, names []change.Name) (connector.Snapshot, error) {
	return s.snapshot(ctx, names)
}

// snapshot is the topics up to their ends.
type snapshot struct {
	source *source
	moment
	mark uint64
	defs map[change.Name]*change.Table
}

func (s *source) snapshot(ctx context.Context, names []change.Name) (snap *snapshot, err error) {
	snap = &snapshot{source: s, defs: map[change.Name]*change.Table{}}
	if snap.moment, err = s.now(ctx); err != nil {
		return snap, err
	}
	found, err := s.describe(ctx, snap.moment, append([]change.Name{}, names...))
	for name, one := range found {
		if slices.Contains(names, name) {
			snap.defs[name], err = one.def, cmp.Or(err, one.err)
		}
	}
	return snap, err
}

func (s *snapshot) Table(name change.Name) *change.Table { return s.defs[name] }
func (s *snapshot) Mark() uint64                         { return s.mark }
func (*snapshot) Close()                                 {}

func (s *snapshot) Split(_ context.Context, def *change.Table) ([]string, int64, error) {
	if def.Parted {
		return []string{fmt.Sprint("all\x00", s.topics[topicIn(def)].TopicID, s.ends[topicIn(def)])}, 0, nil
	}
	return []string{""}, 0, nil
}

// rebuild calls use with the rows that a topic's messages leave.
func (s *snapshot) rebuild(ctx context.Context, name change.Name, use func(*scratch.Table) error) error {
	def, c := *s.defs[name], s.source
	topic := topicIn(&def)
	starts, err := c.list(ctx, first, map[string]kmsg.MetadataResponseTopic{topic: s.topics[topic]})
	if err != nil {
		return err
	} else if starts.mark() > 1 && c.chosen["partial"] != "on" && c.expires(ctx, topic) {
		return connector.Problemf(connector.Failed, "the first messages of the topic %s have expired, so a copy of it would lack rows", topic).
			Fixf("add partial=on to the URL, to have only the rows that it still mentions; or fill a compacted topic")
	}
	var db scratch.DB
	defer db.Close()
	def.Lenient = true
	rows, err := db.Create(ctx, &def)
	if err != nil {
		return err
	}
	var d decoder
	// A message of an older table does no harm if a truncate follows it.
	var unfit error
	b := connector.NewBatcher(&def, func(b *change.Batch) error { return rows.Apply(ctx, b) })
	err = c.read(ctx, starts, offsets{topic: s.ends[topic]}, func(r *kgo.Record) error {
		m, err := d.parse(r)
		if err != nil {
			return err
		} else if m.op == "t" {
			b.Reset()
		} else if unfit != nil {
			return nil
		}
		if unfit = d.add(&b.Batch, m, change.Row{}, len(s.ends[topic]), false); unfit != nil {
			b.Reset()
		}
		return b.FlushIfFull()
	})
	if err = cmp.Or(err, unfit, b.Flush()); err != nil {
		return err
	}
	return use(rows)
}

// project emits rows with the columns of another definition.
func project(def *change.Table, emit func(*change.Batch) error) func(*change.Batch) error {
	return func(b *change.Batch) error {
		to, cols := &change.Batch{Table: def}, make([]int, len(def.Columns))
		for i, c := range def.Columns {
			cols[i] = b.Table.Column(c.Name)
		}
		for row := range b.Rows {
			for _, col := range cols {
				to.AddFrom(b, row, col)
			}
			to.End(change.Row{})
		}
		return emit(to)
	}
}

func (s *snapshot) Scan(ctx context.Context, def *change.Table, _ string, emit func(*change.Batch) error) error {
	return s.rebuild(ctx, def.Name, func(rows *scratch.Table) error { return rows.Scan(ctx, project(def, emit)) })
}

func (s *snapshot) Fetch(ctx context.Context, keys *change.Batch, emit func(*change.Batch) error) error {
	return s.rebuild(ctx, keys.Table.Name, func(rows *scratch.Table) error { return rows.Fetch(ctx, keys, emit) })
}
