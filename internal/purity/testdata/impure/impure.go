// Package impure breaks each rule once, here or in what it imports.
package impure

import (
	"fmt"
	_ "net"
	clock "time"

	_ "github.com/ralock/ralock/internal/purity/testdata/indirect"
)

var now = clock.Now

func _() { go fmt.Println(now()) }
