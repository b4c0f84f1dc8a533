package postgres

import "context"

// A server makes a system call for each message that it streams, which for small
// transactions costs several times more than decoding them. So a backlog of
// those is fetched by SQL, from a temporary copy of the slot.
//
// Each call decodes again from a little before its start, and holds its result
// on the server. Slices therefore begin small, to give the target work, and grow
// to a bound. They are measured in bundle sizes of log.
const (
	firstSlice, largestSlice = 2, 64
	// fewTransactions in a slice mean that they are large, and better streamed.
	fewTransactions = 100
)

// borrowSlot copies the slot, if that leaves one free for a table's copy. The
// copy would not wait for standbys, so it is not made where the slot has to.
const borrowSlot = `SELECT pg_copy_logical_replication_slot($1, $2, true)
	WHERE current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots) >= 2
	AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''`

// fetchBacklog feeds the decoder as far as that is quicker than streaming.
func (st *stream) fetchBacklog(ctx context.Context) error {
	d := st.decoder
	size := uint64(firstSlice * d.limit)
	if d.position.Mark+size > d.backlog {
		return nil
	}
	c, err := st.source.connect(ctx, reading)
	if err != nil {
		return err
	}
	defer c.Close()
	// This moves the point from which the server keeps and rereads its log.
	release := func() error {
		_, err := c.Query(ctx, "SELECT pg_replication_slot_advance($1, $2)", st.source.slot, formatLSN(st.confirmed.Load()))
		return err
	}
	spare := st.source.spareName()
	var made [][]string
	if _, err = c.run(ctx, decodingMemory); err == nil {
		err = release()
	}
	if err == nil {
		made, err = c.Query(ctx, borrowSlot, st.source.slot, spare)
	}
	for more := len(made) > 0; more && err == nil; size = min(4*size, uint64(largestSlice*d.limit)) {
		var transactions int
		transactions, err = st.fetchSlice(ctx, c, spare, min(d.position.Mark+size, d.backlog))
		more = transactions >= fewTransactions && d.position.Mark < d.backlog
		if err == nil && (!more || size == uint64(largestSlice*d.limit)) {
			err = release()
		}
	}
	// What the server refuses here, as for a limit on temporary files, it may yet stream.
	if answered(err) && !d.inside {
		return nil
	}
	return err
}

func (st *stream) fetchSlice(ctx context.Context, c *conn, slot string, end uint64) (transactions int, err error) {
	var failed error
	err = c.call(ctx, func() error {
		rows := c.pg.ExecParams(ctx, "SELECT data FROM pg_logical_slot_get_binary_changes($1, $2, NULL, 'proto_version', '1', 'publication_names', $3)",
			arguments([]string{slot, formatLSN(end), st.source.slot}), nil, nil, []int16{1})
		for rows.NextRow() {
			if failed = st.decoder.message(ctx, rows.Values()[0]); failed != nil {
				_ = c.wire.Close() // or the rest would be read
				break
			}
			if !st.decoder.inside {
				transactions++
			}
		}
		_, err := rows.Close()
		return err
	})
	if failed != nil {
		return 0, failed
	} else if err != nil {
		return 0, err
	}
	return transactions, st.decoder.reached(ctx, end)
}
