package target

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sort"
	"strconv"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/kit/mode"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/store"
)

// An index tells the positions of a data file's rows by their hashes. A data file never changes, so neither does its
// index, whoever compacts the table and whichever commits fail. It is a file on this machine, and is built from the
// data file when it is first needed.
//
//	index  header, runs      a run for each runRows rows of the data file, so that building needs little memory
//	run    fences, entries   an entry for each row, in the order of the hashes
//	fence  8 bytes           the start of the first hash in each block of blockEntries entries
//	entry  12 bytes of hash, 4 of position, all big endian. A row that is not to be found has a hash of zeros
const (
	indexHeader  = "MRIX\x00\x00\x00\x01"
	runRows      = 1 << 20
	blockEntries = 256
	fenceBytes   = 8
	entryBytes   = 16
)

type entry struct {
	hash     rowHash
	position uint32
}

func blocksOf(entries int64) int64 { return (entries + blockEntries - 1) / blockEntries }
func runBytes(entries int64) int64 { return blocksOf(entries)*fenceBytes + entries*entryBytes }

func indexBytes(rows int64) int64 {
	return int64(len(indexHeader)) + rows/runRows*runBytes(runRows) + runBytes(rows%runRows)
}

// indexName names the index of a file for a way of finding rows.
func (s *rowSet) indexName(f *dataFile, by identity) string {
	parts := []string{indexHeader, string(s.layout.mode()), strconv.FormatBool(by.onlyCurrent)}
	for _, field := range by.fields {
		parts = append(parts, string(encode([]any{s.layout.Fields[field].IDs, s.layout.Fields[field].Type})))
	}
	return change.Digest(f.FilePath()) + "-" + change.Digest(parts...)[:8]
}

func indexFailure(err error) error {
	if _, classed := errors.AsType[*problem.Problem](err); err == nil || classed {
		return err
	}
	return problem.Newf(problem.Config, "cannot keep the index of an Iceberg table: %w", err).
		Fixf("name a writable folder with --state, with room for 16 bytes a row")
}

// openIndex builds the index if it is missing or cut short.
func (s *rowSet) openIndex(ctx context.Context, f *dataFile, by identity) (*os.File, error) {
	name := s.indexName(f, by)
	index, err := s.folder.indexes.Open(ctx, name)
	if err == nil {
		if info, err := index.Stat(); err == nil && info.Size() == indexBytes(f.Count()) {
			return index, nil
		}
		_ = index.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, indexFailure(err)
	}
	index, err = store.Scratch("")
	if err != nil {
		return nil, indexFailure(err)
	}
	if err = s.buildIndex(ctx, f, by, index); err == nil {
		err = s.folder.indexes.Upload(ctx, name, io.NewSectionReader(index, 0, indexBytes(f.Count())))
	}
	if err != nil {
		return nil, errors.Join(indexFailure(err), index.Close())
	}
	return index, nil
}

func (s *rowSet) buildIndex(ctx context.Context, f *dataFile, by identity, to io.Writer) error {
	system := s.layout.system()
	fields := slices.Clone(by.fields)
	for _, c := range system.Columns {
		fields = append(fields, system.Position(c))
	}
	r, err := s.open(ctx, f, fields, someParts)
	if err != nil {
		return err
	}
	defer r.close()
	out := bufio.NewWriter(to)
	_, _ = out.WriteString(indexHeader) // Flush tells of any error
	for first := int64(0); first < f.Count(); first += runRows {
		entries, err := s.readRun(r, by, first, min(runRows, f.Count()-first))
		if err != nil {
			return err
		}
		writeRun(out, entries)
	}
	return out.Flush()
}

// readRun returns the entries of a file's next rows, in their order.
func (s *rowSet) readRun(r *fileReader, by identity, first, rows int64) ([]entry, error) {
	entries := make([]entry, rows)
	var numbers []int64 // of appended rows
	system := s.layout.system()
	var h hasher
	for i := range entries {
		cells, err := r.next()
		if errors.Is(err, io.EOF) {
			err = r.explain(fileformat.BadRecord(r.file.name, "it has fewer rows than its table says"))
		}
		if err != nil {
			return nil, err
		}
		entries[i].position = uint32(first) + uint32(i)
		if !by.onlyCurrent || isCurrent(system, cells) {
			entries[i].hash = h.sum(cells, by.fields)
		}
		if s.layout.mode() == change.Append {
			numbers = append(numbers, seqOf(system, cells))
		}
	}
	if numbers != nil {
		hideEarlier(entries, func(e entry) int64 { return numbers[e.position-uint32(first)] })
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.hash.compare(b.hash) })
	return entries, nil
}

// hideEarlier leaves of each key only the appended row with the highest number.
func hideEarlier(entries []entry, number func(entry) int64) {
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(a.hash.compare(b.hash), cmp.Compare(number(a), number(b)))
	})
	for i := range len(entries) - 1 {
		if entries[i].hash == entries[i+1].hash {
			entries[i].hash = rowHash{}
		}
	}
}

// isCurrent reports whether no delete or later version has ended a row of the mode soft-delete or history.
func isCurrent(system mode.Layout, cells [][]byte) bool {
	if at := system.Position(mode.Active); at >= 0 {
		return string(cells[at]) == "t"
	}
	at := system.Position(mode.Deleted)
	return at < 0 || string(cells[at]) != "t"
}

func seqOf(system mode.Layout, cells [][]byte) int64 {
	seq, _ := fileformat.ParseInt(cells[system.Position(mode.Seq)]) // another engine's row may have none
	return seq
}

func writeRun(out *bufio.Writer, entries []entry) {
	for block := range slices.Chunk(entries, blockEntries) {
		_, _ = out.Write(binary.BigEndian.AppendUint64(out.AvailableBuffer(), block[0].hash.high))
	}
	for _, e := range entries {
		encoded := binary.BigEndian.AppendUint64(out.AvailableBuffer(), e.hash.high)
		encoded = binary.BigEndian.AppendUint32(encoded, e.hash.low)
		_, _ = out.Write(binary.BigEndian.AppendUint32(encoded, e.position))
	}
}

// searchIndex calls found with each entry that has one of some sorted hashes, until it returns false for that hash.
func searchIndex(index io.ReaderAt, rows int64, hashes []rowHash, found func(entry) bool) error {
	offset := int64(len(indexHeader))
	for ; rows > 0; rows -= runRows {
		r := &run{index: index, entries: min(rows, runRows), loaded: -1}
		r.fences = make([]byte, blocksOf(r.entries)*fenceBytes)
		r.start = offset + int64(len(r.fences))
		if _, err := index.ReadAt(r.fences, offset); err != nil {
			return err
		}
		for _, hash := range hashes {
			if err := r.search(hash, found); err != nil {
				return err
			}
		}
		offset += runBytes(r.entries)
	}
	return nil
}

// run is a part of an index that is being searched.
type run struct {
	index          io.ReaderAt
	start, entries int64
	fences         []byte
	// block has the entries of the block with the number loaded.
	block  []byte
	loaded int
}

func (r *run) fence(block int) uint64 { return binary.BigEndian.Uint64(r.fences[block*fenceBytes:]) }

func (r *run) entry(i int) entry {
	encoded := r.block[i*entryBytes:]
	hash := rowHash{binary.BigEndian.Uint64(encoded), binary.BigEndian.Uint32(encoded[8:])}
	return entry{hash, binary.BigEndian.Uint32(encoded[12:])}
}

func (r *run) search(hash rowHash, found func(entry) bool) error {
	blocks := len(r.fences) / fenceBytes
	first := sort.Search(blocks, func(block int) bool { return r.fence(block) >= hash.high })
	for block := max(first-1, 0); block < blocks && r.fence(block) <= hash.high; block++ {
		if err := r.load(block); err != nil {
			return err
		}
		count := len(r.block) / entryBytes
		i := sort.Search(count, func(i int) bool { return r.entry(i).hash.compare(hash) >= 0 })
		for ; i < count && r.entry(i).hash == hash; i++ {
			if !found(r.entry(i)) {
				return nil
			}
		}
	}
	return nil
}

func (r *run) load(block int) error {
	if block == r.loaded {
		return nil
	}
	first := int64(block) * blockEntries
	size := int(min(blockEntries, r.entries-first) * entryBytes)
	r.block = slices.Grow(r.block[:0], size)[:size]
	r.loaded = block
	_, err := r.index.ReadAt(r.block, r.start+first*entryBytes)
	return err
}

// removeOtherIndexes keeps only those that find the set's rows by their identity. What stays costs only room.
func (s *rowSet) removeOtherIndexes(ctx context.Context) {
	inUse := map[string]bool{}
	by := s.layout.byKey()
	for _, f := range s.files {
		inUse[s.indexName(f, by)] = true
	}
	names, _ := s.folder.indexes.List(ctx, ".")
	for _, name := range names {
		if !inUse[name] {
			_ = s.folder.indexes.Delete(ctx, name)
		}
	}
}
