package types

import (
	"bytes"
	"encoding/hex"
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/fileformat"
)

// Literal reads the canonical text of a value, and reports whether a type from Stored holds it exactly.
func Literal(t change.Type, v []byte) (ice.Literal, bool) {
	switch t.Kind {
	case change.Bool:
		return ice.NewLiteral(string(v) == "t"), string(v) == "t" || string(v) == "f"
	case change.Int, change.Float, change.Decimal:
		return numberLiteral(t, v)
	case change.Date, change.Time, change.Timestamp, change.TimestampTZ:
		return timeLiteral(t, v)
	case change.UUID:
		id, err := uuid.ParseBytes(v)
		return ice.NewLiteral(id), err == nil
	case change.Bytes:
		raw, err := hex.AppendDecode([]byte{}, bytes.TrimPrefix(v, []byte(`\x`)))
		return ice.NewLiteral(raw), err == nil
	default:
		return ice.NewLiteral(string(v)), t.Kind == change.Text
	}
}

func numberLiteral(t change.Type, v []byte) (ice.Literal, bool) {
	switch {
	case t.Kind == change.Int && t.Size == 4:
		n, ok := fileformat.ParseInt(v)
		return ice.NewLiteral(int32(n)), ok && n == int64(int32(n))
	case t.Kind == change.Int:
		n, ok := fileformat.ParseInt(v)
		return ice.NewLiteral(n), ok
	case t.Kind == change.Float:
		f, err := strconv.ParseFloat(string(v), 64)
		return ice.NewLiteral(f), err == nil
	}
	digits, ok := fileformat.AppendUnscaled(nil, v, t.Size, t.Scale)
	if !ok {
		return nil, false
	}
	unscaled, _ := new(big.Int).SetString(string(digits), 10) // they are digits
	return ice.NewLiteral(ice.Decimal{Val: decimal128.FromBigInt(unscaled), Scale: t.Scale}), true
}

func timeLiteral(t change.Type, v []byte) (ice.Literal, bool) {
	const microsecond = 1000
	if t.Kind == change.Time {
		nanos, ok := fileformat.ParseClock(v)
		return ice.NewLiteral(ice.Time(nanos / microsecond)), ok && nanos%microsecond == 0
	}
	at, ok := fileformat.ParseMoment(v)
	if t.Kind == change.Date {
		days := at.Unix() / (fileformat.Day / fileformat.Second)
		return ice.NewLiteral(ice.Date(days)), ok && days == int64(int32(days))
	}
	micros, fits := fileformat.Ticks(at, microsecond)
	return ice.NewLiteral(ice.Timestamp(micros)), ok && fits && t.Scale == microseconds
}
