package frame

import (
	"errors"
	"io"
	"runtime"
	"sync"
)

// ErrBacklog says that the other end stopped reading.
var ErrBacklog = errors.New("the other end is not reading what it is sent")

// Outbox sends frames without ever blocking the sender. Its goroutine writes
// all that has gathered in one call, so a busy connection makes few writes.
type Outbox struct {
	conn  io.WriteCloser
	limit int
	wake  chan struct{}
	done  chan struct{}

	mu      sync.Mutex
	queued  Buffer
	urgent  Buffer
	writing bool // the goroutine is awake, and will see what is queued
	closing bool
	err     error
}

// NewOutbox starts writing to conn. It closes conn when a write fails, or when
// more than limit bytes are waiting.
func NewOutbox(conn io.WriteCloser, limit int) *Outbox {
	o := &Outbox{conn: conn, limit: limit, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go o.write()
	return o
}

// Send queues b, which it does not keep. After a failure it does nothing.
func (o *Outbox) Send(b Body) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sendLocked(&o.queued, b)
}

// SendAhead is Send for a frame that overtakes those queued by Send.
func (o *Outbox) SendAhead(b Body) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sendLocked(&o.urgent, b)
}

// Sender returns a Send that takes its frame by value, and so allocates nothing.
func Sender[T any, P interface {
	*T
	Body
}](o *Outbox) func(T) {
	scratch := new(T)
	return func(body T) {
		o.mu.Lock()
		defer o.mu.Unlock()
		*scratch = body
		o.sendLocked(&o.queued, P(scratch))
	}
}

func (o *Outbox) sendLocked(queue *Buffer, b Body) {
	if o.closing {
		return
	}
	queue.Append(b)
	if len(queue.bytes) > o.limit {
		o.failLocked(ErrBacklog)
	}
	o.wakeLocked()
}

// Done returns a channel that is closed once the connection has failed, or the
// outbox is closed and has written all that it was sent.
func (o *Outbox) Done() <-chan struct{} { return o.done }

// Close stops taking frames, and returns Done.
func (o *Outbox) Close() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closing = true
	o.wakeLocked()
	return o.done
}

// Backlog returns how many bytes are waiting behind the write in progress.
func (o *Outbox) Backlog() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.queued.bytes)
}

// Err returns why the outbox closed the connection, if it did.
func (o *Outbox) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

func (o *Outbox) wakeLocked() {
	if !o.writing {
		o.writing = true
		o.wake <- struct{}{}
	}
}

func (o *Outbox) failLocked(err error) {
	if o.err == nil {
		o.err, o.closing, o.queued.bytes, o.urgent.bytes = err, true, nil, nil
		_ = o.conn.Close()
	}
}

func (o *Outbox) write() {
	defer close(o.done)
	var batch, urgent, rest []byte // rest is the unwritten end of batch
	// On one processor, as in an agent, a goroutine runs right after the one that
	// woke it. Letting others go first puts their frames in the same write. With
	// more they add frames during a write, and yielding would only wake a thread.
	yields := runtime.GOMAXPROCS(0) == 1
	for range o.wake {
		if yields {
			runtime.Gosched()
		}
		o.mu.Lock()
		for o.err == nil && len(o.urgent.bytes)+len(rest)+len(o.queued.bytes) > 0 {
			var piece []byte
			if len(o.urgent.bytes) > 0 {
				urgent, o.urgent.bytes = o.urgent.bytes, urgent[:0]
				piece = urgent
			} else {
				if len(rest) == 0 {
					batch, o.queued.bytes = o.queued.bytes, batch[:0]
					if rest = batch; cap(batch) > pieceSize {
						batch = nil // a burst's buffer goes back to the collector
					}
				}
				piece, rest = cutFrames(rest)
			}
			o.mu.Unlock()
			_, err := o.conn.Write(piece)
			o.mu.Lock()
			if err != nil {
				o.failLocked(err)
			}
		}
		closing := o.closing
		o.writing, rest = closing, nil
		o.mu.Unlock()
		if closing {
			return
		}
	}
}

// pieceSize is about the most that an urgent frame waits behind.
const pieceSize = 64 << 10

// cutFrames splits off whole frames, up to the first that reaches pieceSize.
func cutFrames(frames []byte) (piece, rest []byte) {
	if len(frames) <= pieceSize {
		return frames, nil
	}
	end := 0
	for end < pieceSize {
		end += frameSize(frames[end:])
	}
	return frames[:end], frames[end:]
}
