// Package hint attaches advice for the command line to an error. A program that
// embeds a node has no flags, so Error leaves the advice out.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	advice string
}

func (h hinted) Unwrap() error { return h.error }

// Add returns err with advice, such as "choose another --socket".
func Add(err error, format string, args ...any) error {
	return hinted{err, fmt.Sprintf(format, args...)}
}

// Text returns an error as a command prints it: the cause, then the advice.
func Text(err error) string {
	if h, ok := errors.AsType[hinted](err); ok {
		return err.Error() + "; " + h.advice
	}
	return err.Error()
}
