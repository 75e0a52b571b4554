// Package frame is the framing of both protocols, between agents and on the
// local socket: a 4-byte big-endian length, then that many bytes of msgpack
// values, one after another.
package frame

import (
	"bytes"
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
	if *v = T(n); *v < 0 || uint64(*v) != n {
		c.Failf("the number %d is out of range", n)
	}
}

// Enum is an integer field below limit.
func Enum[T integer](c *Codec, v *T, limit T) {
	if Uint(c, v); c.Reading() && (*v < 0 || *v >= limit) {
		c.Failf("%d is not below %d", uint64(*v), uint64(limit))
		*v = 0
	}
}

// Slice is a count of at most limit, then each element's fields.
func Slice[T any](c *Codec, s *[]T, limit int, fields func(*Codec, *T)) {
	n := len(*s)
	if Enum(c, &n, limit+1); c.Reading() {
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
	if c.err != nil {
		return
	}
	n, err := c.dec.DecodeBytesLen()
	left := c.src.Len()
	switch {
	case err != nil:
		c.err = err
	case n < 0 || n > limit || n > left:
		c.Failf("a string of %d bytes stands where at most %d fit", n, min(limit, left))
	default:
		start := len(c.body) - left
		if text := c.body[start : start+n]; *v != string(text) { // the same name again costs no allocation
			*v = string(text)
		}
		c.src.Reset(c.body[start+n:])
	}
}

// Decode fills b from the body of one frame.
func (c *Codec) Decode(body []byte, b Body) error {
	if c.dec == nil {
		c.dec = msgpack.NewDecoder(&c.src)
	}
	c.body, c.err = body, nil
	c.src.Reset(body)
	if b.Fields(c); c.src.Len() > 0 {
		c.Failf("%d bytes follow the last field", c.src.Len())
	}
	if c.err != nil {
		return fmt.Errorf("%w: %v", ErrMalformed, c.err)
	}
	return nil
}
