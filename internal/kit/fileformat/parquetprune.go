package fileformat

import (
	"encoding/binary"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/millrace/millrace/internal/change"
)

// Prune keeps a scan from reading the columns that its table lacks, and the row groups whose statistics show that no
// row meets the table's bounds. It precedes the first row.
func (p *Parquet) Prune(def *change.Table) {
	p.skipped = map[int]bool{}
	for col, c := range p.Columns {
		at := slices.IndexFunc(def.Columns, func(wanted change.Column) bool { return Key(wanted.Name) == Key(c.Name) })
		if at < 0 {
			p.Omit(col)
			continue
		}
		for _, bound := range def.Bounds {
			if bound.Column != def.Columns[at].Name || !ordersAlike(c, def.Columns[at]) {
				continue
			}
			for group := range p.file.NumRowGroups() {
				least, greatest, known := p.valueRange(group, col)
				if known && !MayMeet(bound, c.Type.Kind, least, greatest) {
					p.skipped[group] = true
				}
			}
		}
	}
}

// RowCount returns the rows of the file, as its footer has them.
func (p *Parquet) RowCount() (rows int64) {
	for _, group := range p.file.MetaData().RowGroups {
		rows += max(group.NumRows, 0)
	}
	return rows
}

// ordersAlike reports whether a file's column has the values that a query sees in its table's.
func ordersAlike(stored, wanted change.Column) bool {
	const microseconds = 6
	losesDigits := stored.Type.Kind.Dated() && stored.Type.Scale > microseconds
	return stored.Type.Kind == wanted.Type.Kind && stored.Logical == nil && wanted.Logical == nil && !losesDigits
}

// valueRange returns bounds of a column's values in a row group. It uses only the statistics that writers agree on:
// those of signed integers, and those of text if the file says how they are ordered.
func (p *Parquet) valueRange(group, col int) (least, greatest string, known bool) {
	field, footer := p.fields[col], p.file.MetaData()
	leaf := field.leaves[0]
	at := slices.Index(p.leaves, leaf)
	chunks := footer.RowGroups[group].Columns
	if field.kind != leafField || leaf.restore != nil || at >= len(chunks) || chunks[at].MetaData == nil {
		return "", "", false
	}
	statistics := chunks[at].MetaData.Statistics
	integer, isInteger := footer.Schema.Column(at).LogicalType().(schema.IntLogicalType)
	if statistics == nil || statistics.MinValue == nil || statistics.MaxValue == nil ||
		isInteger && !integer.IsSigned() {
		return "", "", false
	}
	text := func(plain []byte) (string, bool) {
		switch values := leaf.values.(type) {
		case *typedValues[int32]:
			if len(plain) == 4 {
				return string(values.format(nil, int32(binary.LittleEndian.Uint32(plain)))), true
			}
		case *typedValues[int64]:
			if len(plain) == 8 {
				return string(values.format(nil, int64(binary.LittleEndian.Uint64(plain)))), true
			}
		case *typedValues[parquet.ByteArray]:
			return string(plain), leaf.valueType.Kind == change.Text && footer.IsSetColumnOrders()
		}
		return "", false
	}
	least, known = text(statistics.MinValue)
	greatest, alsoKnown := text(statistics.MaxValue)
	return least, greatest, known && alsoKnown
}

// MayMeet reports whether a value of some kind, from least to greatest, may meet a bound.
func MayMeet(bound change.Bound, kind change.Kind, least, greatest string) bool {
	return slices.ContainsFunc(bound.Values, func(value string) bool {
		low, known := compareValues(kind, least, value)
		high, alsoKnown := compareValues(kind, greatest, value)
		if !known || !alsoKnown {
			return true
		}
		switch bound.Operator {
		case change.OneOf:
			return low <= 0 && high >= 0
		case change.Below:
			return low < 0
		case change.AtMost:
			return low <= 0
		case change.Above:
			return high > 0
		case change.AtLeast:
			return high >= 0
		}
		return true
	})
}

// sortableTime matches the dates and times whose text sorts as they do.
var sortableTime = regexp.MustCompile(`^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d*[1-9])?)?$`)

func compareValues(kind change.Kind, a, b string) (order int, known bool) {
	switch {
	case kind == change.Int || kind == change.Decimal:
		x, isNumber := new(big.Rat).SetString(a)
		y, alsoNumber := new(big.Rat).SetString(b)
		if isNumber && alsoNumber {
			return x.Cmp(y), true
		}
	case kind.Dated():
		a, b = strings.TrimSuffix(a, "+00"), strings.TrimSuffix(b, "+00")
		return strings.Compare(a, b), sortableTime.MatchString(a) && sortableTime.MatchString(b)
	case kind == change.Text:
		return strings.Compare(a, b), true
	}
	return 0, false
}
