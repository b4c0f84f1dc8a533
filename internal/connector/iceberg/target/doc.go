// Package target writes Iceberg tables of format 2.
//
// It is a sink behind an outbox, whose queue is in the warehouse's store. A change is durable once it is queued. A
// delivery of the queue is a cycle, and commits one snapshot to each table that it changes:
//
//	sink.go       routes events and tasks to a writer for each table, and has those commit
//	changes.go    finds the rows that changes replace (index.go), and writes the new ones, as the mode does
//	commit.go     adds the new files and the position deletes (deletes.go) to the table
//	compact.go    then merges small files, and rewrites those with many deletes
//	expire.go     removes old snapshots, and the files of failed commits
//	retain.go     notes the files of those snapshots, and removes them once no query reads them
//
// A table's state (state.go) has the number of the last event that it holds. So there is one way to recover from a
// kill, a lost answer and a conflict with another engine: the queue is delivered again, and each table skips what it
// has. Nothing is kept from one cycle to the next but what describes immutable files.
//
// A copy is staged as data files that no snapshot names (loader.go), and put in place by a task (place.go). A layout
// (layout.go) says which field holds each column. Where Iceberg cannot change a field as the column has changed, the
// files are rewritten (reshape.go).
package target
