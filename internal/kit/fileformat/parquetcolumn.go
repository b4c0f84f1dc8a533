package fileformat

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/logical"
)

// parquetColumn is a leaf of the schema that is written.
type parquetColumn struct {
	logical  schema.LogicalType
	physical parquet.Type
	length   int
	buffer   leafBuffer
}

// leafBuffer holds a leaf's entries until a batch is whole.
type leafBuffer interface {
	// add takes a value in canonical text, whose bytes must last until flush. It returns why it cannot, or "".
	add(v []byte, at levels) string
	// addNull adds an entry without a value.
	addNull(at levels)
	flush(to file.ColumnChunkWriter) error
}

type typedBuffer[T any] struct {
	parse                    func(v []byte, room *[]byte) (T, bool)
	why                      string
	values                   []T
	definitions, repetitions []int16
	room                     []byte
}

// typed makes a leaf's buffer from the parser of its values, which may keep bytes in room until the batch is written.
func typed[T any](why string, parse func(v []byte, room *[]byte) (T, bool)) leafBuffer {
	return &typedBuffer[T]{parse: parse, why: why, room: []byte{}} // Arrow's statistics pass over a nil value
}

func (t *typedBuffer[T]) add(v []byte, at levels) string {
	value, ok := t.parse(v, &t.room)
	if !ok {
		return t.why
	}
	t.values = append(t.values, value)
	t.addNull(at)
	return ""
}

func (t *typedBuffer[T]) addNull(at levels) {
	t.definitions = append(t.definitions, at.definition)
	t.repetitions = append(t.repetitions, at.repetition)
}

func (t *typedBuffer[T]) flush(to file.ColumnChunkWriter) error {
	definitions, repetitions := t.definitions, t.repetitions
	if to.Descr().MaxDefinitionLevel() == 0 {
		definitions = nil
	}
	if to.Descr().MaxRepetitionLevel() == 0 {
		repetitions = nil
	}
	_, err := to.(interface {
		WriteBatch([]T, []int16, []int16) (int64, error)
	}).WriteBatch(t.values, definitions, repetitions)
	t.values = t.values[:0]
	t.definitions = t.definitions[:0]
	t.repetitions = t.repetitions[:0]
	t.room = t.room[:0]
	return err
}

// inParquet returns the type that values of another are written as.
func inParquet(t change.Type) change.Type {
	if t.Kind == change.Duration || t.Kind == change.Decimal && !parquetDecimals.Holds(t) {
		return change.Type{Kind: change.Text}
	}
	return t
}

// parquetColumnOf returns the Parquet type and the buffer of a leaf.
func parquetColumnOf(t change.Type) parquetColumn {
	switch t.Kind {
	case change.Bool, change.Int, change.Float, change.Decimal:
		return parquetNumberColumn(t)
	case change.Date, change.Time, change.Timestamp, change.TimestampTZ:
		return parquetTimeColumn(t)
	default:
		return parquetBytesColumn(t)
	}
}

func parquetNumberColumn(t change.Type) parquetColumn {
	types := parquet.Types
	switch {
	case t.Kind == change.Bool:
		return parquetColumn{
			schema.NoLogicalType{}, types.Boolean, -1,
			typed("is no boolean", func(v []byte, _ *[]byte) (bool, bool) {
				return string(v) == "t", string(v) == "t" || string(v) == "f"
			}),
		}
	case t.Kind == change.Int && 0 < t.Size && t.Size <= 4:
		return parquetColumn{
			schema.NewIntLogicalType(32, true), types.Int32, -1,
			typed("is no integer of 4 bytes", func(v []byte, _ *[]byte) (int32, bool) {
				n, ok := ParseInt(v)
				return int32(n), ok && n == int64(int32(n))
			}),
		}
	case t.Kind == change.Int:
		return parquetColumn{
			schema.NewIntLogicalType(64, true), types.Int64, -1,
			typed("is no integer", func(v []byte, _ *[]byte) (int64, bool) { return ParseInt(v) }),
		}
	case t.Kind == change.Float && t.Size == 4:
		return parquetColumn{
			schema.NoLogicalType{}, types.Float, -1,
			typed("is no float", func(v []byte, _ *[]byte) (float32, bool) {
				f, err := strconv.ParseFloat(string(v), 32)
				return float32(f), err == nil
			}),
		}
	case t.Kind == change.Float:
		return parquetColumn{
			schema.NoLogicalType{}, types.Double, -1,
			typed("is no float", func(v []byte, _ *[]byte) (float64, bool) {
				f, err := strconv.ParseFloat(string(v), 64)
				return f, err == nil
			}),
		}
	case t.Size <= 18:
		return parquetColumn{
			schema.NewDecimalLogicalType(int32(t.Size), int32(t.Scale)), types.Int64, -1,
			typed("is no "+t.String(), func(v []byte, room *[]byte) (n int64, ok bool) {
				*room, ok = AppendUnscaled((*room)[:0], v, t.Size, t.Scale)
				if ok {
					n, ok = ParseInt(*room)
				}
				return n, ok
			}),
		}
	default:
		return parquetColumn{
			schema.NewDecimalLogicalType(int32(t.Size), int32(t.Scale)), types.FixedLenByteArray, 16,
			typed("is no "+t.String(), func(v []byte, room *[]byte) (parquet.FixedLenByteArray, bool) {
				var unscaled [ParquetDigits + 2]byte
				text, ok := AppendUnscaled(unscaled[:0], v, t.Size, t.Scale)
				*room = appendInt128(*room, text)
				return (*room)[len(*room)-16:], ok
			}),
		}
	}
}

// appendInt128 appends a whole number of at most 38 digits in two's complement, big endian.
func appendInt128(dst, number []byte) []byte {
	number, negative := bytes.CutPrefix(number, []byte("-"))
	var high, low uint64
	for len(number) > 0 {
		n, width := digits(number, 18)
		if width == 0 {
			break // the caller refuses it
		}
		factor := uint64(powers[width])
		overflow, product := bits.Mul64(low, factor)
		sum, carry := bits.Add64(product, uint64(n), 0)
		high, low = high*factor+overflow+carry, sum
		number = number[width:]
	}
	if negative {
		difference, borrow := bits.Sub64(0, low, 0)
		high, low = -high-borrow, difference
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, high), low)
}

const noMoment = "is infinite, outside the calendar, or beyond what Parquet holds"

// parquetUnit returns the unit in which a type's times are counted, and its nanoseconds.
func parquetUnit(t change.Type) (schema.TimeUnitType, int64) {
	if t.Scale > 6 {
		return schema.TimeUnitNanos, 1
	}
	return schema.TimeUnitMicros, 1000
}

func parquetTimeColumn(t change.Type) parquetColumn {
	types := parquet.Types
	unit, nanos := parquetUnit(t)
	switch t.Kind {
	case change.Date:
		return parquetColumn{
			schema.DateLogicalType{}, types.Int32, -1, typed(noMoment, func(v []byte, _ *[]byte) (int32, bool) {
				at, ok := ParseMoment(v)
				days := at.Unix() / (Day / Second)
				return int32(days), ok && days < math.MaxInt32
			}),
		}
	case change.Time:
		return parquetColumn{
			schema.NewTimeLogicalType(false, unit), types.Int64, -1,
			typed("is no time of day", func(v []byte, _ *[]byte) (int64, bool) {
				n, ok := ParseClock(v)
				return n / nanos, ok && n%nanos == 0
			}),
		}
	default:
		return parquetColumn{
			schema.NewTimestampLogicalType(t.Kind == change.TimestampTZ, unit), types.Int64, -1,
			typed(noMoment, func(v []byte, _ *[]byte) (int64, bool) {
				at, ok := ParseMoment(v)
				n, fits := Ticks(at, nanos)
				return n, ok && fits
			}),
		}
	}
}

// parquetBytesColumn covers UUIDs, intervals, geometries, bytes, and whatever is written as text.
func parquetBytesColumn(t change.Type) parquetColumn {
	types := parquet.Types
	switch t.Kind {
	case change.UUID:
		return parquetColumn{
			schema.UUIDLogicalType{}, types.FixedLenByteArray, 16,
			typed("is no UUID", func(v []byte, room *[]byte) (parquet.FixedLenByteArray, bool) {
				id, err := uuid.ParseBytes(v)
				*room = append(*room, id[:]...)
				return (*room)[len(*room)-16:], err == nil
			}),
		}
	case change.Interval:
		return parquetColumn{
			schema.IntervalLogicalType{}, types.FixedLenByteArray, 12,
			typed("is no INTERVAL", func(v []byte, room *[]byte) (_ parquet.FixedLenByteArray, ok bool) {
				*room, ok = appendParquetInterval(*room, v)
				return (*room)[len(*room)-12:], ok
			}),
		}
	case change.Geometry:
		return parquetColumn{
			schema.NoLogicalType{}, types.ByteArray, -1,
			typed("is no geometry", func(v []byte, _ *[]byte) (parquet.ByteArray, bool) {
				g, err := logical.ParseGeometry(v)
				return g.WKB, err == nil
			}),
		}
	case change.Bytes:
		return parquetColumn{
			schema.NoLogicalType{}, types.ByteArray, -1,
			typed("is no bytes", func(v []byte, room *[]byte) (_ parquet.ByteArray, ok bool) {
				start := len(*room)
				raw, err := hex.AppendDecode(*room, bytes.TrimPrefix(v, []byte(`\x`)))
				*room = raw
				return raw[start:], err == nil
			}),
		}
	}
	text := parquetColumn{
		schema.StringLogicalType{}, types.ByteArray, -1,
		typed(notUTF8, func(v []byte, _ *[]byte) (parquet.ByteArray, bool) { return v, utf8.Valid(v) }),
	}
	if t.Kind == change.JSON {
		text.logical = schema.JSONLogicalType{}
	}
	return text
}
