module github.com/ralock/ralock/scripts/faults

go 1.26.8

require (
	github.com/anishathalye/porcupine v1.3.1
	github.com/ralock/ralock v0.0.0
	golang.org/x/sys v0.50.0
)

require (
	github.com/vmihailenco/msgpack/v5 v5.4.1 // indirect
	github.com/vmihailenco/tagparser/v2 v2.0.0 // indirect
)

replace github.com/ralock/ralock => ../..
