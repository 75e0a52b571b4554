// Package frame is the framing of both protocols, between agents and on the
// local socket: a 4-byte big-endian length, then that many bytes of msgpack
// values, one after another.
package frame

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// MaxSize bounds the body of a frame.
const MaxSize = 256 << 10

// Body is a frame's contents. Its one method lists the fields, and serves both
// to write and to read them.
type Body interface{ Fields(*Codec) }

// Codec writes fields or reads them. It never uses reflection, which would let
// a few bytes from a peer ask for any amount of memory: each length is checked
// against what is left of the frame. After the first error, reads do nothing.
type Codec struct {
	enc *msgpack.Encoder // set when writing, to a buffer that cannot fail
	out *sink            // that buffer

	dec  *msgpack.Decoder
	body []byte
	src  bytes.Reader
	err  error
}

// Reading reports whether fields are being filled in.
func (c *Codec) Reading() bool { return c.enc == nil }

// More reports whether a frame goes on with fields that an older sender does not
// know. A writer passes whether it has any to send.
func (c *Codec) More(wanted bool) bool {
	if c.Reading() {
		return c.err == nil && c.src.Len() > 0
	}
	return wanted
}

// IgnoreRest passes over whatever a newer sender put after the fields read so
// far. Without it, such bytes make a frame malformed.
func (c *Codec) IgnoreRest() {
	if c.Reading() {
		c.readFrom(nil)
	}
}

// NextIsAtLeast reports whether a reader's next field is an integer from limit
// up, such as a kind that only a newer sender knows. It consumes nothing.
func (c *Codec) NextIsAtLeast(limit uint64) bool {
	if !c.Reading() {
		return false
	}
	rest := c.rest()
	n := c.readUint()
	c.readFrom(rest)
	return c.err == nil && n >= limit
}

// rest returns the bytes of the frame or record that are yet to be read.
func (c *Codec) rest() []byte { return c.body[len(c.body)-c.src.Len():] }

// Record is a group of fields that can grow. It is a msgpack byte string, so a
// reader can pass over trailing fields that it does not know. Within it, More
// and IgnoreRest apply to the record.
func Record[T any](c *Codec, v *T, fields func(*Codec, *T)) {
	if !c.Reading() {
		*c.out = append(*c.out, msgpcode.Bin32, 0, 0, 0, 0)
		start := len(*c.out)
		fields(c, v)
		binary.BigEndian.PutUint32((*c.out)[start-4:], uint32(len(*c.out)-start))
		return
	}
	record := c.readBytes(MaxSize)
	after := c.rest()
	c.readFrom(record)
	fields(c, v)
	c.readFrom(after)
}

func (c *Codec) readFrom(body []byte) {
	c.body = body
	c.src.Reset(body)
}

// Failf rejects the frame being read.
func (c *Codec) Failf(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

type integer interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int | ~int64
}

// Uint is an integer field that is never negative.
func Uint[T integer](c *Codec, v *T) {
	if !c.Reading() {
		_ = c.enc.EncodeUint(uint64(*v))
		return
	}
	n := c.readUint()
	*v = T(n)
	if *v < 0 || uint64(*v) != n {
		c.Failf("the number %d is out of range", n)
	}
}

// Enum is an integer field below limit.
func Enum[T integer](c *Codec, v *T, limit T) {
	Uint(c, v)
	if c.Reading() && (*v < 0 || *v >= limit) {
		c.Failf("%d is not below %d", uint64(*v), uint64(limit))
		*v = 0
	}
}

// Slice is a count of at most limit, then each element's fields.
func Slice[T any](c *Codec, s *[]T, limit int, fields func(*Codec, *T)) {
	n := len(*s)
	Enum(c, &n, limit+1)
	if c.Reading() {
		*s = append([]T(nil), make([]T, n)...)
	}
	for i := range *s {
		fields(c, &(*s)[i])
	}
}

func (c *Codec) readUint() (n uint64) {
	if c.err != nil {
		return 0
	}
	// The library would read nil as 0, and -1 as the largest number.
	if code, _ := c.dec.PeekCode(); code > msgpcode.PosFixedNumHigh && (code < msgpcode.Uint8 || code > msgpcode.Uint64) {
		c.Failf("msgpack type %#x stands where an unsigned integer belongs", code)
		return 0
	}
	n, c.err = c.dec.DecodeUint64()
	return n
}

// Bool is a boolean field.
func (c *Codec) Bool(v *bool) {
	if !c.Reading() {
		_ = c.enc.EncodeBool(*v)
	} else if c.err == nil {
		*v, c.err = c.dec.DecodeBool()
	}
}

// String is a text field of at most limit bytes.
func (c *Codec) String(v *string, limit int) {
	if !c.Reading() {
		_ = c.enc.EncodeString(*v)
		return
	}
	if text := c.readBytes(limit); c.err == nil && *v != string(text) { // the same name again costs no allocation
		*v = string(text)
	}
}

func (c *Codec) readBytes(limit int) []byte {
	if c.err != nil {
		return nil
	}
	n, err := c.dec.DecodeBytesLen()
	rest := c.rest()
	switch {
	case err != nil:
		c.err = err
	case n < 0 || n > limit || n > len(rest):
		c.Failf("a string of %d bytes stands where at most %d fit", n, min(limit, len(rest)))
	default:
		c.readFrom(rest[n:])
		return rest[:n]
	}
	return nil
}

// Decode fills b from the body of one frame.
func (c *Codec) Decode(body []byte, b Body) error {
	if c.dec == nil {
		c.dec = msgpack.NewDecoder(&c.src)
	}
	c.err = nil
	c.readFrom(body)
	b.Fields(c)
	if c.src.Len() > 0 {
		c.Failf("%d bytes follow the last field", c.src.Len())
	}
	if c.err != nil {
		return fmt.Errorf("%w: %v", ErrMalformed, c.err)
	}
	return nil
}
