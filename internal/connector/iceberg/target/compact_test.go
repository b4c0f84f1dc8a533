package target

import (
	"math"
	"slices"
	"testing"

	ice "github.com/apache/iceberg-go"
)

func fileOf(t *testing.T, content ice.ManifestEntryContent, name string, rows int64) ice.DataFile {
	b, err := ice.NewDataFileBuilder(*ice.UnpartitionedSpec, content, name, ice.ParquetFile, nil, nil, nil, rows, rows)
	if err != nil {
		t.Fatal(err)
	}
	return b.Build()
}

func TestManyCommitsLeaveFewFilesForLittleWork(t *testing.T) {
	const commits, rowsEach = 2000, 100
	var files []*dataFile
	var rewritten int64
	most := 0
	for range commits {
		files = append(files, &dataFile{DataFile: fileOf(t, ice.EntryContentData, "new", rowsEach)})
		for _, group := range planCompaction(files, false) {
			var rows int64
			for _, f := range group {
				rows += f.Count()
			}
			rewritten += rows
			files = slices.DeleteFunc(files, func(f *dataFile) bool { return slices.Contains(group, f) })
			files = append(files, &dataFile{DataFile: fileOf(t, ice.EntryContentData, "merged", rows)})
		}
		most = max(most, len(files))
	}
	doublings := math.Log2(commits)
	if times := float64(rewritten) / (commits * rowsEach); times > doublings || float64(most) > doublings+mergedFiles {
		t.Fatalf("each row was rewritten %.1f times, and there were up to %d files", times, most)
	}
}

func TestAFileIsRewrittenForManyDeletes(t *testing.T) {
	for deletes, want := range map[int64]int{100: 0, 101: 1} {
		f := &dataFile{DataFile: fileOf(t, ice.EntryContentData, "data"+settledEnding, 1000)}
		f.deleteFiles = []ice.DataFile{fileOf(t, ice.EntryContentPosDeletes, "deletes", deletes)}
		if got := len(planCompaction([]*dataFile{f}, false)); got != want {
			t.Errorf("%d deletes: %d files are rewritten", deletes, got)
		}
	}
}
