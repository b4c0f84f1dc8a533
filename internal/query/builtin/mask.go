package builtin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/queryapi"
)

// Mask replaces the values of a column by a keyed hash or a constant of the column's type. The zero Mask gives NULL.
type Mask struct {
	Hash     bool
	Constant *string
}

// The key of the hashes is known only to the engine's callbacks, so that it is in no SQL.
var errNoMaskKey = errors.New("the key of masks is not known here")

func maskFunctions() []Function {
	return []Function{
		{Signature: "mask hash(text) text", Go: hashAs(func(sum []byte) any { return hex.EncodeToString(sum) })},
		{Signature: "mask hash(int8) int8", Go: hashAs(func(sum []byte) any {
			return int64(binary.BigEndian.Uint64(sum) >> 1)
		})},
		{Signature: "mask hash(uuid) uuid", Go: hashAs(func(sum []byte) any {
			id, _ := uuid.NewRandomFromReader(strings.NewReader(string(sum))) // the sum is longer than a UUID
			return id.String()
		})},
	}
}

func hashAs(convert func(sum []byte) any) Compute {
	return func(r *Row) (any, error) {
		if r.maskKey == nil {
			return nil, errNoMaskKey
		}
		mac := hmac.New(sha256.New, r.maskKey)
		mac.Write([]byte(r.format(0, r.Values[0])))
		return convert(mac.Sum(nil)), nil
	}
}

// Masked returns what stands in for a column. It has the column's type, so that all readers have one catalog.
func (b *Builder) Masked(column Field, m Mask) Expr {
	t := column.Type
	switch {
	case b.Err != nil:
		return column.Expr
	case m.Constant != nil:
		return b.Cast(Untyped(m.Constant), t)
	case !m.Hash:
		return Null(t)
	case t.Is(datum.Citext): // equal values get one hash
		return b.Cast(b.Apply("mask hash", b.Apply("lower", b.Cast(column.Expr, datum.Of(datum.Text)))), t)
	case t.Is(datum.Text, datum.Varchar, datum.Bpchar):
		return b.Cast(b.Apply("mask hash", b.Cast(column.Expr, datum.Of(datum.Text))), t)
	case t.Is(datum.Int8, datum.UUID):
		return b.Apply("mask hash", column.Expr)
	}
	const format = "column %s has the type %s, and only text, bigint and uuid can hold a hash"
	return b.Fail(queryapi.Errorf(queryapi.TypeMismatch, format, column.Name, t).Fixf("mask it by null or a constant"))
}
