package duckdb

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"
	"github.com/duckdb/duckdb-go/v2"

	"github.com/millrace/millrace/internal/change"
)

// withCConnection lends a connection to DuckDB's C interface, which unlike the driver can stream a result. The end of
// ctx interrupts it.
func withCConnection(ctx context.Context, c *sql.Conn, use func(bindings.Connection) error) error {
	return c.Raw(func(driverConn any) error {
		inner := bindings.Connection{
			Ptr: reflect.ValueOf(driverConn).Elem().FieldByName("conn").FieldByName("Ptr").UnsafePointer(),
		}
		done := make(chan struct{})
		stopped := make(chan struct{})
		unhook := context.AfterFunc(ctx, func() {
			defer close(stopped)
			for { // a statement clears the flag as it starts
				bindings.Interrupt(inner)
				select {
				case <-done:
					return
				case <-time.After(20 * time.Millisecond):
				}
			}
		})
		err := use(inner)
		close(done)
		if !unhook() {
			<-stopped
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		return nil
	})
}

// prepared takes one statement only, and runs none of it.
func prepared(c bindings.Connection, query string, use func(bindings.PreparedStatement) error) error {
	var stmt bindings.PreparedStatement
	defer bindings.DestroyPrepare(&stmt)
	if strings.ContainsRune(query, 0) {
		return &duckdb.Error{Type: duckdb.ErrorTypeParser, Msg: "the SQL has a NUL character"}
	}
	if bindings.Prepare(c, query, &stmt) == bindings.StateError {
		return &duckdb.Error{Type: duckdb.ErrorTypeBinder, Msg: bindings.PrepareError(stmt)}
	}
	return use(stmt)
}

// duckString is DuckDB's string. One of up to 12 bytes follows its length, and a longer one has its address in the
// second half.
type duckString struct {
	length uint32
	inline [12]byte
}

func (c *duckString) bytes() []byte {
	if int(c.length) <= len(c.inline) {
		return c.inline[:c.length]
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&c.inline[4])), c.length)
}

// eachRow runs a statement whose columns are all VARCHAR or BLOB. A NULL is nil.
func eachRow(stmt bindings.PreparedStatement, each func(cells [][]byte) error) (err error) {
	var result bindings.Result
	defer bindings.DestroyResult(&result)
	state := bindings.ExecutePreparedStreaming(stmt, &result)
	cells := make([][]byte, bindings.ColumnCount(&result))
	values := make([][]duckString, len(cells))
	valid := make([]unsafe.Pointer, len(cells))
	for state == bindings.StateSuccess && err == nil {
		chunk := bindings.FetchChunk(result)
		if chunk.Ptr == nil {
			break
		}
		size := bindings.DataChunkGetSize(chunk)
		for col := range cells {
			vector := bindings.DataChunkGetVector(chunk, bindings.IdxT(col))
			values[col] = unsafe.Slice((*duckString)(bindings.VectorGetData(vector)), size)
			valid[col] = bindings.VectorGetValidity(vector)
		}
		for row := bindings.IdxT(0); row < size && err == nil; row++ {
			for col := range cells {
				cells[col] = nil
				if valid[col] == nil || bindings.ValidityMaskValueIsValid(valid[col], row) {
					cells[col] = values[col][row].bytes()
				}
			}
			err = each(cells)
		}
		bindings.DestroyDataChunk(&chunk)
	}
	return cmp.Or(err, resultError(&result, state))
}

func resultError(result *bindings.Result, state bindings.State) error {
	text := bindings.ResultError(result)
	if text == "" && state == bindings.StateSuccess {
		return nil
	}
	failure := &duckdb.Error{Msg: text}
	if bindings.ResultErrorType(result) == bindings.ErrorTypeOutOfMemory {
		failure.Type = duckdb.ErrorTypeOutOfMemory
	}
	return failure
}

// stream is connector.Selector's Select.
func stream(ctx context.Context, c *sql.Conn, t *change.Table, emit func(*change.Batch) error) error {
	b := change.NewBatcher(t, emit)
	if err := streamFrom(ctx, c, t.From(""), b); err != nil {
		return err
	}
	return b.Flush()
}

// streamFrom adds the rows of a relation, which has the columns of a batcher's table, to that batcher.
func streamFrom(ctx context.Context, c *sql.Conn, relation string, b *change.Batcher) error {
	t := b.Table
	terms := make([]string, len(t.Columns))
	names := make([]string, len(t.Columns))
	for i, col := range t.Columns {
		names[i] = "v" + strconv.Itoa(i)
		if col.Type.Kind == change.Bytes {
			terms[i] = names[i] + "::BLOB"
		} else {
			terms[i] = asVarchar(names[i], col)
		}
	}
	query := fmt.Sprintf("SELECT %s FROM %s AS t(%s)", strings.Join(terms, ", "), relation, strings.Join(names, ", "))
	var buffer []byte
	return withCConnection(ctx, c, func(c bindings.Connection) error {
		return prepared(c, query, func(stmt bindings.PreparedStatement) error {
			return eachRow(stmt, func(cells [][]byte) error {
				for i, v := range cells {
					if v == nil {
						b.Add(change.Null, nil)
						continue
					}
					switch kind := t.Columns[i].Type; {
					case kind.Kind == change.Bool:
						v = v[:1]
					case kind.Kind == change.Float:
						// DuckDB has printed it
						f, _ := strconv.ParseFloat(strings.Replace(string(v), "-nan", "nan", 1), 8*kind.Size)
						buffer = change.AppendFloat(buffer[:0], f, 'g', 8*kind.Size)
						v = buffer
					case kind.Kind == change.Bytes:
						buffer = appendCanonical(buffer[:0], kind.Kind, v)
						v = buffer
					case kind.Kind == change.Decimal && bytes.IndexByte(v[:min(len(v), 2)], '.') >= 0,
						kind.Kind.Dated() && bytes.IndexByte(v, '(') >= 0:
						v = appendCanonical(nil, kind.Kind, string(v))
					}
					b.Add(change.Value, v)
				}
				return b.EndRow()
			})
		})
	})
}

func (r reader) Select(ctx context.Context, t *change.Table, emit func(*change.Batch) error) error {
	return r.classify(stream(ctx, r.sql, t, emit))
}
