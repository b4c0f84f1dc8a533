package change

import "math"

// Position is a place in a source's log.
type Position struct {
	// Token identifies the log. Only the source reads it.
	Token string `json:"token,omitempty"`
	// Offset is the place: every transaction with a lower Row.Commit is before it.
	Offset uint64 `json:"mark,omitempty"`
	// Clock is the last stamp that the capture of a mesh's site has given or seen. Only a router keeps it.
	Clock int64 `json:"clock,omitempty"`
}

// Bundle is the unit that flows: source transactions, as one batch per table.
type Bundle struct {
	Batches []*Batch
	// Position follows the last whole transaction.
	Position Position
	// Open means that the last transaction goes on in the next bundle, so
	// this one must not be committed alone.
	Open bool
	// Suspects are tables whose definition may have changed. Their catalog
	// entries must be judged before the bundle is applied.
	Suspects []Name
	// Altered is a table's next definition, which the log has shown to be a
	// harmless change. Such a bundle has no rows, and ends its stream.
	Altered *Table
	// Renamed has the tables that one statement has renamed, and those whose definitions name them. Such a bundle has
	// no rows, and ends its stream.
	Renamed []Renamed
	// TablesChanged means that the tables of a Recording are others from here on. Such a bundle has no rows, and ends
	// its stream.
	TablesChanged bool
	// Net, if set, reduces one of the Batches to what is left of it after netting with other bundles.
	Net func(*Batch)
	// Release, if set, hands the buffers back once the bundle is applied.
	Release func()
}

// FirstCommit returns the lowest Row.Commit in the bundle. Without rows that is the highest number.
func (b *Bundle) FirstCommit() uint64 {
	first := uint64(math.MaxUint64)
	for _, batch := range b.Batches {
		if batch.Len() > 0 {
			first = min(first, batch.Rows[0].Commit)
		}
	}
	return first
}

// LastCommit returns the highest Row.Commit in the bundle, or zero.
func (b *Bundle) LastCommit() (last uint64) {
	for _, batch := range b.Batches {
		if batch.Len() > 0 {
			last = max(last, batch.Rows[batch.Len()-1].Commit)
		}
	}
	return last
}

// Size is about the memory that the rows take.
func (b *Bundle) Size() (size int) {
	for _, batch := range b.Batches {
		size += batch.Size()
	}
	return size
}

// Renamed is the next definition of the table that had the name From.
type Renamed struct {
	From  Name
	Table *Table
}

// Counts tallies what happened to a table.
type Counts struct {
	Copied   int64 `json:"copied"`
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
	// Emptied counts the times that a table was truncated.
	Emptied int64 `json:"-" cbor:"-"`
}

// ByOp has the rows by the names that metrics give to what was done to them.
func (c Counts) ByOp() map[string]int64 {
	return map[string]int64{"copy": c.Copied, "insert": c.Inserted, "update": c.Updated, "delete": c.Deleted}
}

// Add adds other counts to c.
func (c *Counts) Add(o Counts) {
	c.Copied += o.Copied
	c.Inserted += o.Inserted
	c.Updated += o.Updated
	c.Deleted += o.Deleted
	c.Emptied += o.Emptied
}

// Counts tallies the changes in a batch.
func (b *Batch) Counts() Counts {
	var n [Reassign + 1]int64
	for _, r := range b.Rows {
		n[r.Op]++
	}
	return Counts{Inserted: n[Insert], Updated: n[Update], Deleted: n[Delete], Emptied: n[Truncate]}
}
