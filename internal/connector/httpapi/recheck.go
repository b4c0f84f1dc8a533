package httpapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// Where pages are found by counting rows, a row that moves to a page already read is never seen, and would pass for
// deleted. So such pages are read a second time, and count only if that gives the same keys in the same order.

var (
	positionParameter = regexp.MustCompile(`(?i)(^|[^a-z])(p|page([_-]?(no|num|number|index))?|offset|skip|start([_-]?(at|index))?)\]?$`)
	positionPath      = regexp.MustCompile(`(?i)/(page|offset)/\d+/?$`)
)

// byPosition reports whether a URL names its page by a page number or an offset.
func byPosition(u *url.URL) bool {
	for name, values := range u.Query() {
		if _, err := strconv.Atoi(values[0]); err == nil && positionParameter.MatchString(name) {
			return true
		}
	}
	return positionPath.MatchString(u.Path)
}

// keySequence is a digest of the keys of some rows, in their order. Without a key it takes whole rows.
type keySequence struct {
	digest hash.Hash
	rows   int
}

func newKeySequence() *keySequence { return &keySequence{digest: sha256.New()} }

// add takes the first rows of a batch.
func (k *keySequence) add(b *change.Batch, rows int) {
	columns := b.Table.Key
	if len(columns) == 0 {
		columns = b.Table.All()
	}
	var key []byte
	for row := range rows {
		key = b.AppendCells(key[:0], row, columns)
		k.digest.Write(key)
	}
	k.rows += rows
}

var errRechecked = errors.New("all rows of the first reading have been read again")

// recheck fails unless the API's rows still begin with the keys of the first reading. Rows that were added at the end
// since then have moved no other.
func (s *snapshot) recheck(ctx context.Context, def *change.Table, since string, first *keySequence) error {
	second := newKeySequence()
	err := s.read(s.source.pages(ctx, since), def, func(b *change.Batch) error {
		second.add(b, min(b.Len(), first.rows-second.rows))
		if second.rows == first.rows {
			return errRechecked
		}
		return nil
	})
	if err != nil && !errors.Is(err, errRechecked) {
		return err
	}
	if !slices.Equal(first.digest.Sum(nil), second.digest.Sum(nil)) {
		return connector.Problemf(connector.Transient, "%s: rows have moved between its pages while they were read", s.source.Address()).
			Fixf("if this lasts, have the API sort the rows by their key, oldest first, or page by cursor")
	}
	return nil
}
