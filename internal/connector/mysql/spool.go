package mysql

import (
	"bufio"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/millrace/millrace/internal/store"
)

// spoolMemory is the size past which a transaction waits on disk.
const spoolMemory = 8 << 20

// spool holds the events of one transaction, or the batches of a scan: each as its kind, flags, size and body.
type spool struct {
	// file, which has no name, holds the first stored bytes, and tail the rest.
	file   *os.File
	stored int64
	tail   []byte
	// key encrypts the file, as its values are not yet masked. It exists only in memory.
	key cipher.Block
}

func (s *spool) create() (err error) {
	secret := make([]byte, 16)
	_, _ = rand.Read(secret) // it never fails
	if s.key, err = aes.NewCipher(secret); err != nil {
		return err
	}
	s.file, err = store.Scratch("")
	return err
}

// keystream returns the cipher of the file from an offset on.
func (s *spool) keystream(offset int64) cipher.Stream {
	counter := binary.BigEndian.AppendUint64(make([]byte, 8), uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(s.key, counter)
	skipped := make([]byte, offset%aes.BlockSize)
	stream.XORKeyStream(skipped, skipped)
	return stream
}

const spooledHead = 7

func (s *spool) size() int64 { return s.stored + int64(len(s.tail)) }

func (s *spool) add(e event) (err error) {
	s.tail = binary.LittleEndian.AppendUint16(append(s.tail, e.kind), e.flags)
	s.tail = append(binary.LittleEndian.AppendUint32(s.tail, uint32(len(e.body))), e.body...)
	if len(s.tail) < spoolMemory {
		return nil
	}
	if s.file == nil {
		err = s.create()
	}
	if err == nil {
		s.keystream(s.stored).XORKeyStream(s.tail, s.tail)
		_, err = s.file.WriteAt(s.tail, s.stored)
	}
	if err != nil {
		return fmt.Errorf("a large transaction or table cannot wait on disk: %w. Fix: point TMPDIR at a folder with room for it", err)
	}
	s.stored, s.tail = s.size(), s.tail[:0]
	return nil
}

// truncate goes back to an earlier size.
func (s *spool) truncate(size int64) {
	if size == 0 {
		s.close()
	}
	s.stored = min(s.stored, size)
	s.tail = s.tail[:size-s.stored]
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		*s = spool{}
	}
}

// each calls do with the events, each of which holds until do returns.
func (s *spool) each(do func(event) error) error {
	parse := func(b []byte) event {
		return event{kind: b[0], flags: uint16(littleEndian(b[1:3])), body: b[spooledHead:]}
	}
	sizeOf := func(head []byte) int { return spooledHead + int(littleEndian(head[3:spooledHead])) }
	if s.stored > 0 {
		var b []byte
		r := bufio.NewReaderSize(cipher.StreamReader{S: s.keystream(0), R: io.NewSectionReader(s.file, 0, s.stored)}, 1<<20)
		for left := s.stored; left > 0; left -= int64(len(b)) {
			head, err := r.Peek(spooledHead)
			if err != nil {
				return err
			}
			b = slices.Grow(b[:0], sizeOf(head))[:sizeOf(head)]
			if _, err := io.ReadFull(r, b); err != nil {
				return err
			} else if err := do(parse(b)); err != nil {
				return err
			}
		}
	}
	for rest := s.tail; len(rest) > 0; rest = rest[sizeOf(rest):] {
		if err := do(parse(rest[:sizeOf(rest)])); err != nil {
			return err
		}
	}
	return nil
}
