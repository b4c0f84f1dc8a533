package target

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
)

const (
	// A file is rewritten once one of so many of its rows is deleted. So a change costs that many written rows at most.
	deletedShare = 10
	// The small files of a partition are merged once there are so many.
	mergedFiles = 5
	// Another engine's file is small below smallFileBytes.
	smallFileBytes = 16 << 20
	// maxCompactedBytes bounds the files of one compaction, as changes wait for it.
	maxCompactedBytes = 256 << 20
)

// compact commits a snapshot with the same rows in better files, if there is need. With all set, even two small files
// of a partition are merged. It returns nil if there is nothing to do.
func (w *writer) compact(ctx context.Context, all bool) (*warehouse.Table, error) {
	if w.obstacle != nil {
		return nil, nil
	}
	var compacted int64
	for _, group := range planCompaction(w.files, all) {
		settledAt := mergedSettledAt
		if len(group) == 1 {
			settledAt = copiedSettledAt
		}
		if err := w.rewrite(ctx, group, settledAt); err != nil {
			return nil, err
		}
		for _, f := range group {
			compacted += f.FileSizeBytes()
		}
		if compacted >= maxCompactedBytes && !all {
			break
		}
	}
	if compacted == 0 {
		return nil, nil
	}
	w.compacts = true
	return w.commit(ctx, w.sameCycle())
}

// planCompaction returns groups of files, each of which is to be rewritten together.
func planCompaction(files []*dataFile, all bool) (groups [][]*dataFile) {
	small := map[string][]*dataFile{}
	for _, f := range files {
		if !strings.HasSuffix(f.FilePath(), settledEnding) && f.FileSizeBytes() < smallFileBytes {
			partition := fmt.Sprintf("%d %#v", f.SpecID(), f.Partition())
			small[partition] = append(small[partition], f)
		}
	}
	merged := map[*dataFile]bool{}
	for _, candidates := range small {
		if !all {
			candidates = worthMerging(candidates)
		}
		if len(candidates) < 2 {
			continue
		}
		groups = append(groups, candidates)
		for _, f := range candidates {
			merged[f] = true
		}
	}
	for _, f := range files {
		if !merged[f] && tallyOf(f.deleteFiles).deletes*deletedShare > f.Count() {
			groups = append(groups, []*dataFile{f})
		}
	}
	return groups
}

// worthMerging returns the smallest of a partition's small files, up to the last that has no more rows than those
// before it together. A merge so at least doubles the file that a row is in, and a row is rewritten only a few times.
func worthMerging(small []*dataFile) []*dataFile {
	if len(small) < mergedFiles {
		return nil
	}
	slices.SortFunc(small, func(a, b *dataFile) int { return cmp.Compare(a.Count(), b.Count()) })
	var rows int64
	count := 0
	for i, f := range small {
		if f.Count() <= rows {
			count = i + 1
		}
		rows += f.Count()
	}
	return small[:count]
}
