// Package outbox implements connector.Target for systems that take changes as a series of events: files, Kafka, HTTP,
// Iceberg, ODBC and the databases of genericsql. Such a system only has to implement Sink.
//
// The pump's changes go into a queue of segments, and from there to the Sink as numbered events:
//
//	Apply     encodes a bundle as a segment
//	Commit    stores the segments, and then a checkpoint that has the position and names the segments that are due
//	delivery  sends each segment's events, records its progress in the checkpoint, and deletes the segment
//
// So a delivery that is cut short goes on with the very same events and numbers, however the source would group its
// changes a second time. A Sink that is Atomic gets its events before the checkpoint is written, as the two take effect
// together. Its segments then need no files, unless they are large or have to wait.
//
// A CheckpointStore keeps the checkpoint, and fences a pump that has lost its claim. There is one over files and one
// over a table. The StateDir holds the requests of other processes, and whatever has no other home.
//
// A target that loads and alters its tables by itself, as Iceberg's does, puts that work into the queue as a Task.
//
// Under a filter, SentKeys remembers which rows a Sink has been sent, so that it never learns the keys of the others.
package outbox
