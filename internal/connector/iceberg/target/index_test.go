package target

import (
	"bufio"
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// indexOf returns the index of a file whose rows have some hashes.
func indexOf(hashes []rowHash) []byte {
	var index bytes.Buffer
	out := bufio.NewWriter(&index)
	_, _ = out.WriteString(indexHeader)
	entries := make([]entry, len(hashes))
	for position, hash := range hashes {
		entries[position] = entry{hash, uint32(position)}
	}
	for run := range slices.Chunk(entries, runRows) {
		slices.SortFunc(run, func(a, b entry) int { return a.hash.compare(b.hash) })
		writeRun(out, run)
	}
	_ = out.Flush()
	return index.Bytes()
}

// Few distinct hashes make equal ones span blocks, as those of a keyless table's twins do.
func TestAnIndexFindsWhatAScanFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, rows := range []int{1, blockEntries - 1, blockEntries, blockEntries + 1, 5000, runRows + 300} {
		for _, distinct := range []uint64{3, 1 << 10} {
			pick := func() rowHash { return rowHash{1 + random.Uint64N(distinct), random.Uint32N(2)} }
			hashes := make([]rowHash, rows)
			for i := range hashes {
				hashes[i] = pick()
			}
			sought := []rowHash{pick(), hashes[0], hashes[rows-1], {high: distinct + 1}}
			slices.SortFunc(sought, rowHash.compare)
			sought = slices.Compact(sought)
			var got, want []uint32
			for position, hash := range hashes {
				if slices.Contains(sought, hash) {
					want = append(want, uint32(position))
				}
			}
			index := indexOf(hashes)
			err := searchIndex(bytes.NewReader(index), int64(rows), sought, func(e entry) bool {
				got = append(got, e.position)
				return true
			})
			slices.Sort(got)
			if err != nil || !slices.Equal(got, want) || int64(len(index)) != indexBytes(int64(rows)) {
				t.Errorf("%d rows of %d hashes: %d found, %d wanted, %v", rows, distinct, len(got), len(want), err)
			}
		}
	}
}

func TestIndexFormat(t *testing.T) {
	var h hasher
	var hashes []rowHash
	for _, cells := range [][][]byte{{[]byte("1"), []byte("a")}, {[]byte("1a"), {}}, {[]byte("1a"), nil}} {
		hashes = append(hashes, h.sum(cells, []int{0, 1}))
	}
	testenv.Golden(t, "testdata/index-1", string(indexOf(hashes)))
}
