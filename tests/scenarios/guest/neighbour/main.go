// Command neighbour is a c-shared library that brings a second Go runtime into a process.
package main

import "C"

import (
	"runtime"
	"sync"
)

// neighbourWork uses what two runtimes could fight over: threads, the collector and
// the fault handler. It returns 1 once it has recovered from its own fault.
//
//export neighbourWork
func neighbourWork() (recovered C.int) {
	var workers sync.WaitGroup
	blocks := make([]*[1 << 20]byte, 8)
	for i := 1; i < len(blocks); i++ {
		workers.Go(func() { blocks[i] = new([1 << 20]byte) })
	}
	workers.Wait()
	runtime.GC()

	defer func() {
		if recover() != nil {
			recovered = 1
		}
	}()
	return C.int(blocks[0][0])
}

func main() {}
