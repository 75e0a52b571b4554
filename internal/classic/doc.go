// Package classic is the teaching simulator behind `ralock simulate`. It runs the
// classic mutual exclusion algorithms on a simulated network without faults,
// counts what they cost, and checks them for exclusion and progress.
//
// Each [Algorithm] makes a [Node] for every host. Two of them are the code that
// agents run. The others are reference versions: one lock, one client a node, and
// a network that loses nothing and keeps each link's messages in order.
//
// [Run] turns a [Config] into a [Result], always the same one. [SVG] draws a
// result, and a [Study] compares several.
package classic
