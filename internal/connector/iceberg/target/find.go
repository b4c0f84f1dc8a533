package target

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/lists"
)

// identity is a way to find rows: by the values of some fields.
type identity struct {
	fields []int
	// onlyCurrent leaves out the rows that a mode keeps of the past.
	onlyCurrent bool
}

// byKey finds the rows that a change is about. In the mode soft-delete, a deleted row still holds its key.
func (l *layout) byKey() identity {
	return identity{fields: l.Source.Identity(), onlyCurrent: l.mode() == change.History}
}

// byValues finds the current rows that equal a row of the source.
func (l *layout) byValues() identity { return identity{fields: l.Source.All(), onlyCurrent: true} }

// rowHash stands for the values of an identity. It is 96 bits of their SHA-256.
type rowHash struct {
	high uint64
	low  uint32
}

func (h rowHash) compare(other rowHash) int {
	if h.high != other.high {
		return cmp.Compare(h.high, other.high)
	}
	return cmp.Compare(h.low, other.low)
}

type hasher struct{ text []byte }

func (h *hasher) sum(cells [][]byte, fields []int) rowHash {
	h.text = h.text[:0]
	for _, field := range fields {
		if cells[field] == nil {
			h.text = append(h.text, 0)
		} else {
			h.text = append(binary.AppendUvarint(h.text, uint64(len(cells[field])+1)), cells[field]...)
		}
	}
	sum := sha256.Sum256(h.text)
	return rowHash{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint32(sum[8:])}
}

// probe is a row to look for.
type probe struct {
	hash rowHash
	// first is the value of the identity's first field, if that hasFirst as an integer.
	first    int64
	hasFirst bool
}

// probesFor returns one for each row of a batch of the source's columns. A source may write a value in several ways, as
// 1.5 and 1.50. So the values are written as a file and read again, which gives the very text that an index has hashed.
func (l *layout) probesFor(b *change.Batch, by identity) ([]probe, error) {
	fields := lists.Map(by.fields, func(field int) fileformat.TableField {
		f := l.Fields[field]
		f.Required = false // a row that is gone may be from when the column took NULL
		return f
	})
	def := &change.Table{Name: b.Table.Name, Columns: lists.Map(fields, columnOf)}
	var file bytes.Buffer
	w, err := fileformat.NewTableWriter(&file, fields)
	if err != nil {
		return nil, err
	}
	values := change.NewBatcher(def, w.Write)
	for row := range b.Rows {
		for _, field := range by.fields {
			values.AddFrom(b, row, field)
		}
		if err := values.EndRow(); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(values.Flush(), w.Close()); err != nil {
		return nil, err
	}
	all := def.All()
	written := io.NewSectionReader(bytes.NewReader(file.Bytes()), 0, int64(file.Len()))
	r, err := newFileReader(written, "keys", fields, all)
	if err != nil {
		return nil, err
	}
	var h hasher
	probes := make([]probe, b.Len())
	for i := range probes {
		cells, err := r.next()
		if err != nil {
			return nil, err
		}
		probes[i].hash = h.sum(cells, all)
		if fields[0].Type.Kind == change.Int && cells[0] != nil {
			probes[i].first, probes[i].hasFirst = fileformat.ParseInt(cells[0])
		}
	}
	return probes, nil
}

// place is where a row is stored.
type place struct {
	file     *dataFile
	position uint32
}

// find calls found with the rows of some files that have a probe's hash and are not deleted. Once found has returned
// false, it may not be shown all rows of that hash.
func (s *rowSet) find(
	ctx context.Context, files []*dataFile, by identity, probes []probe, found func(rowHash, place) (more bool),
) error {
	slices.SortFunc(probes, func(a, b probe) int { return a.hash.compare(b.hash) })
	probes = slices.Compact(probes)
	var hashes []rowHash
	for _, f := range files {
		lowest, highest := boundsOf(f, s.layout.Fields[by.fields[0]])
		hashes = hashes[:0]
		for _, p := range probes {
			if !p.hasFirst || lowest <= p.first && p.first <= highest {
				hashes = append(hashes, p.hash)
			}
		}
		if len(hashes) == 0 {
			continue
		}
		if err := s.findIn(ctx, f, by, hashes, found); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// boundsOf returns what a file's statistics say of a field, if that is an integer.
func boundsOf(f *dataFile, field fileformat.TableField) (lowest, highest int64) {
	read := func(bound []byte, unknown int64) int64 {
		switch {
		case field.Type.Kind == change.Int && len(bound) == 4:
			return int64(int32(binary.LittleEndian.Uint32(bound)))
		case field.Type.Kind == change.Int && len(bound) == 8:
			return int64(binary.LittleEndian.Uint64(bound))
		}
		return unknown
	}
	id := field.IDs[0]
	return read(f.LowerBoundValues()[id], math.MinInt64), read(f.UpperBoundValues()[id], math.MaxInt64)
}

func (s *rowSet) findIn(
	ctx context.Context, f *dataFile, by identity, hashes []rowHash, found func(rowHash, place) bool,
) error {
	index, err := s.openIndex(ctx, f, by)
	if err != nil {
		return err
	}
	defer func() { _ = index.Close() }()
	var failure error
	err = searchIndex(index, f.Count(), hashes, func(e entry) bool {
		if failure == nil {
			failure = s.readDeletes(ctx, f)
		}
		return failure == nil && (f.deleted.Contains(e.position) || found(e.hash, place{f, e.position}))
	})
	return cmp.Or(failure, indexFailure(err))
}

// maxFetched bounds the bytes of stored rows that are in memory at once.
const maxFetched = 48 << 20

var errFetchesTooMuch = errors.New("the stored rows do not fit in memory")

// fetch gives stored versions their cells. With bounded, it fails with errFetchesTooMuch past maxFetched.
func (s *rowSet) fetch(ctx context.Context, versions []*version, bounded bool) error {
	byFile := map[*dataFile][]*version{}
	for _, v := range versions {
		byFile[v.stored.file] = append(byFile[v.stored.file], v)
	}
	room := math.MaxInt
	if bounded {
		room = maxFetched
	}
	for f, versions := range byFile {
		if err := s.fetchFrom(ctx, f, versions, &room); err != nil {
			return err
		}
	}
	return nil
}

func (s *rowSet) fetchFrom(ctx context.Context, f *dataFile, versions []*version, room *int) error {
	r, err := s.open(ctx, f, s.layout.storedRows().All(), someParts)
	if err != nil {
		return err
	}
	defer r.close()
	slices.SortFunc(versions, func(a, b *version) int { return cmp.Compare(a.stored.position, b.stored.position) })
	var next int64
	for _, v := range versions {
		if err := r.skip(int64(v.stored.position) - next); err != nil {
			return err
		}
		next = int64(v.stored.position) + 1
		cells, err := r.next()
		if err != nil {
			return err
		}
		var size int
		v.cells, size = cloneCells(cells)
		if *room -= size; *room < 0 {
			return errFetchesTooMuch
		}
	}
	return nil
}
