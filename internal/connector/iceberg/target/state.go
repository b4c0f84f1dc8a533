package target

import (
	"encoding/json"
	"strconv"

	ice "github.com/apache/iceberg-go"

	"github.com/millrace/millrace/internal/connector/iceberg/types"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// formatVersion is that of a table's state, of the tasks, and of the records of a staged copy.
const formatVersion = 1

// The table properties that name the sync which writes a table, and that hold its state.
const syncProperty, stateProperty = "millrace.sync", "millrace.state"

// state is what the sync knows of a table. It changes in the commit that it describes.
type state struct {
	Version int     `json:"version"`
	Layout  *layout `json:"layout"`
	// Seq is the number of the last event that the table holds, and Copy the ID of its last copy.
	Seq  int64  `json:"seq"`
	Copy string `json:"copy"`
	// Cycle, Snapshot and SequenceNumber are those of the sync's last snapshot.
	Cycle          int64 `json:"cycle"`
	Snapshot       int64 `json:"snapshot"`
	SequenceNumber int64 `json:"sequence_number"`
	// Truncated is the number of the last truncate in a table of the mode append.
	Truncated int64 `json:"truncated,omitempty"`
	// Redacted stands for the rule by which the past rows have been redacted, until the copy under it is in place.
	Redacted string `json:"redacted,omitempty"`
	// Stale tells why the table needs a new copy.
	Stale string `json:"stale,omitempty"`
}

// stateOf returns an empty state for a table that is nil, or that no sync has written.
func stateOf(t *warehouse.Table) (state, error) {
	s := state{Version: formatVersion, Layout: new(layout)}
	if t == nil {
		return s, nil
	}
	if text := t.Properties()[stateProperty]; text != "" {
		if err := decode([]byte(text), &s); err != nil {
			return s, err
		}
		if !s.Layout.valid() {
			return s, errDamaged
		}
	}
	// The fields of a table that has never had a snapshot are in no file, so their IDs are free.
	if t.CurrentSnapshot() != nil || t.LastSequenceNumber() > 0 {
		s.Layout.LastID = max(s.Layout.LastID, t.LastColumnID())
	}
	return s, nil
}

var errDamaged = problem.Newf(problem.Failed, "what the sync has stored with an Iceberg table is damaged").
	Fixf("drop the table, and sync under a new --name")

// decode reads JSON that has a version.
func decode(text []byte, value any) error {
	var head struct{ Version int }
	if json.Unmarshal(text, &head) != nil || head.Version == 0 {
		return errDamaged
	}
	if head.Version > formatVersion {
		return problem.Newf(problem.Config, "the sync's Iceberg tables have the format %d", head.Version).
			Fixf("use the newer Millrace that wrote them")
	}
	if json.Unmarshal(text, value) != nil {
		return errDamaged
	}
	return nil
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // the stored types have plain fields
	return text
}

// valid reports whether a layout that was read is one that can be used. Anybody may set a table's properties.
func (l *layout) valid() bool {
	if l == nil || l.Source == nil || l.Source.Transformed == nil {
		return false
	}
	for _, f := range l.Fields {
		if !f.Type.Valid() || len(f.IDs) != len(new(layout).newIDs(f.Type)) {
			return false
		}
	}
	isColumn := func(col int) bool { return 0 <= col && col < len(l.Source.Columns) }
	return len(l.Fields) >= len(l.Source.Columns)+len(l.system().Columns) && lists.All(l.Source.Key, isColumn)
}

func (s state) properties(sync string) ice.Properties {
	return ice.Properties{
		syncProperty:      sync,
		stateProperty:     string(encode(s)),
		types.KeyProperty: lists.Join(s.Layout.keyIDs(), ",", strconv.Itoa),
	}
}

const wasRolledBack = "the target's table was rolled back"

// rolledBack reports whether somebody has taken a table back to before the sync's last snapshot.
func (s state) rolledBack(t *warehouse.Table) bool {
	at := t.CurrentSnapshot()
	for at != nil && at.SequenceNumber > s.SequenceNumber {
		if at.ParentSnapshotID == nil {
			return true
		}
		parent := t.SnapshotByID(*at.ParentSnapshotID)
		if parent == nil {
			return false // it has expired, and nothing tells what it was
		}
		at = parent
	}
	return at == nil || at.SnapshotID != s.Snapshot
}
