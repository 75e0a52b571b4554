package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
)

const headerSize = 4

// ErrMalformed marks bytes that are not a valid frame. The stream is no use after it.
var ErrMalformed = errors.New("malformed frame")

// Buffer collects encoded frames. The zero Buffer is empty; do not copy a used one.
type Buffer struct {
	bytes sink
	codec Codec
}

// Append encodes b as one more frame.
func (buf *Buffer) Append(b Body) {
	if buf.codec.enc == nil {
		buf.codec.enc, buf.codec.out = msgpack.NewEncoder(&buf.bytes), &buf.bytes
	}
	start := len(buf.bytes)
	buf.bytes = append(buf.bytes, 0, 0, 0, 0)
	b.Fields(&buf.codec)
	binary.BigEndian.PutUint32(buf.bytes[start:], uint32(len(buf.bytes)-start-headerSize))
}

// Len returns how many bytes have been collected.
func (buf *Buffer) Len() int { return len(buf.bytes) }

// Swap returns the collected frames, and goes on in the memory of spare.
func (buf *Buffer) Swap(spare []byte) []byte {
	frames := buf.bytes
	buf.bytes = spare[:0]
	return frames
}

// Marshal returns b as a whole frame.
func Marshal(b Body) []byte {
	var buf Buffer
	buf.Append(b)
	return buf.bytes
}

// Write writes b as one frame.
func Write(w io.Writer, b Body) error {
	_, err := w.Write(Marshal(b))
	return err
}

type sink []byte

func (s *sink) Write(p []byte) (int, error) {
	*s = append(*s, p...)
	return len(p), nil
}

func (s *sink) WriteByte(b byte) error {
	*s = append(*s, b)
	return nil
}

// Reader reads frames. Its buffer starts small and grows with the traffic, so
// an idle connection costs little.
type Reader struct {
	src    io.Reader
	buf    []byte
	unread []byte // the part of buf that awaits decoding
	filled bool   // the last read ran out of room
	codec  Codec
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader) *Reader { return &Reader{src: src, buf: make([]byte, 512)} }

// More reports whether Read has a frame at hand, and so will not block.
func (r *Reader) More() bool { return len(r.unread) >= Size(r.unread) }

// Size returns the size of the first frame in p, as far as it is known.
func Size(p []byte) int {
	if len(p) < headerSize {
		return headerSize
	}
	return headerSize + int(binary.BigEndian.Uint32(p))
}

// Read decodes the next frame into b.
func (r *Reader) Read(b Body) error {
	const batchSize = 32 << 10
	for {
		needed := Size(r.unread)
		if needed > headerSize+MaxSize {
			return fmt.Errorf("%w: %d bytes is over the limit of %d", ErrMalformed, needed-headerSize, MaxSize)
		}
		if len(r.unread) >= needed {
			body := r.unread[headerSize:needed]
			r.unread = r.unread[needed:]
			return r.codec.Decode(body, b)
		}
		if len(r.unread) == 0 && len(r.buf) > batchSize { // an idle connection keeps no large frame's room
			r.buf, r.filled = make([]byte, batchSize), false
		}
		if r.filled && len(r.buf) < max(needed, batchSize) {
			r.buf = make([]byte, 2*len(r.buf))
		}
		kept := len(r.unread)
		if kept > 0 && &r.unread[0] != &r.buf[0] {
			copy(r.buf, r.unread)
		}
		n, err := r.src.Read(r.buf[kept:])
		r.unread, r.filled = r.buf[:kept+n], kept+n == len(r.buf)
		if n == 0 && err != nil {
			return err
		}
	}
}
