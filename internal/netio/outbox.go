package netio

import (
	"errors"
	"io"
	"runtime"
	"sync"
	"syscall"

	"github.com/ralock/ralock/internal/frame"
)

// ErrBacklog says that the other end stopped reading.
var ErrBacklog = errors.New("the other end is not reading what it is sent")

// Outbox sends frames without ever making the sender wait for the other end.
// Queued frames leave on [Outbox.Post] or [Outbox.Flush].
type Outbox struct {
	stream io.Writer
	socket *Socket
	limit  int
	// On one processor, as in an agent, waking a goroutine wakes no thread, so
	// there is nothing for Flush to save.
	oneProcessor bool
	wake         chan struct{}
	done         chan struct{}

	mu      sync.Mutex
	queued  frame.Buffer
	urgent  frame.Buffer
	writing bool // someone is, and will see to what is queued
	closing bool
	err     error
	unsent  int           // bytes that the kernel has not taken
	room    chan struct{} // closed when those are few; nil if nobody waits
	budget  *Budget
	moved   uint64 // by the budget's count, when it last was empty or wrote

	// These belong to whoever is writing.
	batch, urgentBatch []byte
	rest               []byte // the unwritten end of batch
}

// NewOutbox starts writing to stream, which is socket or a layer over it. It
// closes socket when a write fails, or when more than limit bytes are waiting.
func NewOutbox(stream io.Writer, socket *Socket, limit int) *Outbox {
	o := &Outbox{
		stream: stream, socket: socket, limit: limit, oneProcessor: runtime.GOMAXPROCS(0) == 1,
		wake: make(chan struct{}, 1), done: make(chan struct{}),
	}
	socket.stopWaiting()
	go o.write()
	return o
}

// Queue adds b, which it does not keep. After a failure it does nothing.
func (o *Outbox) Queue(b frame.Body) {
	o.mu.Lock()
	o.queueLocked(&o.queued, b)
	budget := o.budget
	o.mu.Unlock()
	if budget != nil {
		budget.enforce()
	}
}

// QueueAhead is Queue for a frame that overtakes those added by Queue.
func (o *Outbox) QueueAhead(b frame.Body) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queueLocked(&o.urgent, b)
}

func (o *Outbox) queueLocked(queue *frame.Buffer, b frame.Body) {
	if o.closing {
		return
	}
	before := queue.Len()
	queue.Append(b)
	o.countLocked(queue.Len() - before)
	if queue.Len() > o.limit {
		o.failLocked(ErrBacklog)
	}
}

// Post leaves the queue to the outbox's goroutine, which writes all that has
// gathered in one call. So a busy connection makes few writes.
func (o *Outbox) Post() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.wakeLocked()
}

// Flush writes on the caller's own goroutine, as far as it can without waiting,
// and posts the rest. For a lone frame, waking a thread costs more than the write:
// this gives a lone client of an agent half as many locks again.
func (o *Outbox) Flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.writing && !o.oneProcessor && o.pendingLocked() {
		o.writing = true
		o.writePieceLocked(false)
		o.writing = false
		if o.closing || o.socket.clogged() {
			o.wakeLocked()
		}
	}
	if !o.writing && o.pendingLocked() {
		o.wakeLocked()
	}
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
	return o.queued.Len()
}

// roomy is the most unsent bytes at which an outbox has room.
const roomy = 16 << 10

// Full returns nil if little is unsent, and otherwise a channel that is closed
// once that is so. A sender that heeds it goes no faster than the other end reads.
func (o *Outbox) Full() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unsent > roomy && o.room == nil {
		o.room = make(chan struct{})
	}
	return o.room
}

// IsSent reports whether the kernel has taken all that was queued.
func (o *Outbox) IsSent() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.unsent == 0
}

// countLocked notes bytes that were queued or, if negative, are gone.
func (o *Outbox) countLocked(bytes int) {
	bytes = max(bytes, -o.unsent) // a failure has written off the write under way
	if o.budget != nil {
		o.budget.used.Add(int64(bytes))
		if bytes < 0 || o.unsent == 0 {
			o.moved = o.budget.moves.Add(1)
		}
	}
	o.unsent += bytes
	if o.room != nil && o.unsent <= roomy {
		close(o.room)
		o.room = nil
	}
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
	o.closing = true
	o.queued.Swap(nil)
	o.urgent.Swap(nil)
	o.countLocked(-o.unsent)
	// An end that has hung up may have left frames to read, such as a client's
	// last releases. The reader closes the socket after those.
	if o.err == nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
		o.err = err
		_ = o.socket.Close()
	}
	o.wakeLocked()
}

func (o *Outbox) write() {
	defer close(o.done)
	for range o.wake {
		// On one processor, a goroutine runs right after the one that woke it. Letting
		// others go first puts their frames in the same write. With more they add
		// frames during a write, and yielding would only wake a thread.
		if o.oneProcessor {
			runtime.Gosched()
		}
		o.mu.Lock()
		for more := true; more; more = o.pendingLocked() {
			o.writePieceLocked(true)
		}
		closing := o.closing
		o.writing = closing
		o.mu.Unlock()
		if closing {
			return
		}
	}
}

func (o *Outbox) pendingLocked() bool {
	return o.urgent.Len()+len(o.rest)+o.queued.Len() > 0
}

// writePieceLocked lets go of the mutex while it writes.
func (o *Outbox) writePieceLocked(drain bool) {
	piece := o.nextPieceLocked()
	o.mu.Unlock()
	_, err := o.stream.Write(piece)
	if drain && err == nil {
		err = o.socket.drain()
	}
	o.mu.Lock()
	o.countLocked(-len(piece))
	if len(o.rest) == 0 {
		o.rest = nil // or it would keep the batch's memory
	}
	if err != nil {
		o.rest = nil
		o.failLocked(err)
	}
}

func (o *Outbox) nextPieceLocked() (piece []byte) {
	if o.urgent.Len() > 0 {
		o.urgentBatch = o.urgent.Swap(o.urgentBatch)
		return o.urgentBatch
	}
	if len(o.rest) == 0 {
		o.batch = o.queued.Swap(o.batch)
		o.rest = o.batch
		if cap(o.batch) > pieceSize || o.budget != nil && cap(o.batch) > keptOnBudget {
			o.batch = nil // a burst's buffer goes back to the collector
		}
	}
	piece, o.rest = cutFrames(o.rest)
	return piece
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
		end += frame.Size(frames[end:])
	}
	return frames[:end], frames[end:]
}
