package fileformat

import (
	"errors"

	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/millrace/millrace/internal/change"
)

// parquetLeaf reads the entries of one leaf of the schema, a batch at a time.
type parquetLeaf struct {
	valueType change.Type
	values    leafValues
	// isInterval means that the leaf has Parquet's own type for intervals.
	isInterval bool
	// restore, if it is set, turns the text of a stored value into that of its Logical type. It may overwrite the text.
	restore func(text []byte) ([]byte, error)
	// omitted means that the leaf is never read.
	omitted bool
	// chunk is the leaf's part of the open row group, or nil once that is read.
	chunk                    file.ColumnChunkReader
	definitions, repetitions [leafBatch]int16
	// The batch has so many entries and values, and so many of each are used.
	entries, usedEntries int
	stored, usedValues   int
}

const leafBatch = 256

var errLeafEnds = errors.New("it has fewer values than the file says")

// more reports whether the row group has another entry.
func (l *parquetLeaf) more() (bool, error) {
	for l.usedEntries == l.entries {
		if l.chunk == nil {
			return false, nil
		}
		if !l.chunk.HasNext() {
			err := l.chunk.Err()
			l.chunk = nil
			return false, err
		}
		entries, stored, err := l.values.read(l.chunk, l.definitions[:], l.repetitions[:])
		if err != nil {
			return false, err
		}
		if entries == 0 {
			return false, errLeafEnds
		}
		l.entries = int(entries)
		l.usedEntries = 0
		l.stored = stored
		l.usedValues = 0
	}
	return true, nil
}

// definition returns the level of the next entry, which must be there.
func (l *parquetLeaf) definition() (int16, error) {
	more, err := l.more()
	if err != nil {
		return 0, err
	}
	if !more {
		return 0, errLeafEnds
	}
	return l.definitions[l.usedEntries], nil
}

// repeatsAt reports whether the next entry begins another element of the list with some repetition level.
func (l *parquetLeaf) repeatsAt(level int16) (bool, error) {
	more, err := l.more()
	return more && l.repetitions[l.usedEntries] == level, err
}

// skip passes over the entries of a field that has no value, and that lies in a list with some repetition level.
// That is one entry, but DuckDB writes one for each element of a NULL array of fixed size.
func (l *parquetLeaf) skip(level int16) error {
	if _, err := l.definition(); err != nil {
		return err
	}
	for {
		l.usedEntries++
		more, err := l.more()
		if !more || l.repetitions[l.usedEntries] <= level {
			return err
		}
	}
}

// appendValue takes the entry whose definition was just asked for.
func (l *parquetLeaf) appendValue(dst []byte) ([]byte, error) {
	if l.usedValues == l.stored {
		return dst, errLeafEnds
	}
	start := len(dst)
	dst = l.values.appendText(dst, l.usedValues)
	l.usedEntries++
	l.usedValues++
	if l.restore == nil {
		return dst, nil
	}
	text, err := l.restore(dst[start:])
	return append(dst[:start], text...), err
}

// leafValues is a batch of values of one physical type.
type leafValues interface {
	read(from file.ColumnChunkReader, definitions, repetitions []int16) (entries int64, values int, _ error)
	appendText(dst []byte, i int) []byte
}

type typedValues[T any] struct {
	batch  [leafBatch]T
	format func(dst []byte, v T) []byte
}

func valuesOf[T any](format func(dst []byte, v T) []byte) leafValues {
	return &typedValues[T]{format: format}
}

func (t *typedValues[T]) read(from file.ColumnChunkReader, definitions, repetitions []int16) (int64, int, error) {
	// Bytes that are read within one page need no copy.
	if inPage, ok := from.(interface {
		ReadBatchInPage(int64, []T, []int16, []int16) (int64, int, error)
	}); ok {
		return inPage.ReadBatchInPage(leafBatch, t.batch[:], definitions, repetitions)
	}
	return from.(interface {
		ReadBatch(int64, []T, []int16, []int16) (int64, int, error)
	}).ReadBatch(leafBatch, t.batch[:], definitions, repetitions)
}

func (t *typedValues[T]) appendText(dst []byte, i int) []byte { return t.format(dst, t.batch[i]) }
