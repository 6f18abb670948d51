package gpuann

// #include "bridge.h"
import "C"

import (
	"context"
	"runtime/cgo"
	"unsafe"
)

// A relay runs a call on a goroutine of its own, and brings its callbacks back to the caller's. A
// panic or Goexit in a callback would otherwise unwind through the library, and leave it locked.
type relay struct {
	ctx    context.Context
	report func(Progress)
	move   transfer

	requests chan func() error
	replies  chan bool // whether to go on
	failure  error     // why a callback said not to
}

// serve returns, or unwinds, only once call has returned.
func (r *relay) serve(call, cancel func()) {
	r.requests, r.replies = make(chan func() error), make(chan bool)
	go func() {
		defer close(r.requests)
		call()
	}()
	defer func() {
		cancel()
		close(r.replies)
		for range r.requests {
		}
	}()
	for done := r.ctx.Done(); ; {
		select {
		case <-done:
			cancel()
			done = nil
		case request, running := <-r.requests:
			if !running {
				return
			}
			r.replies <- r.answer(request)
		}
	}
}

func (r *relay) answer(request func() error) bool {
	if r.failure == nil {
		r.failure = request()
	}
	if r.failure == nil {
		r.failure = r.ctx.Err()
	}
	return r.failure == nil
}

// ask has the caller's goroutine run request, and gives what the library expects of a callback.
func (r *relay) ask(request func() error) C.int32_t {
	r.requests <- request
	if <-r.replies {
		return 0
	}
	return 1
}

//export gpuannRelayProgress
func gpuannRelayProgress(self C.uintptr_t, task *C.char, done, total C.int64_t) C.int32_t {
	r := cgo.Handle(self).Value().(*relay)
	return r.ask(func() error {
		r.report(Progress{Task: C.GoString(task), Done: int64(done), Total: int64(total)})
		return nil
	})
}

//export gpuannRelayTransfer
func gpuannRelayTransfer(self C.uintptr_t, data unsafe.Pointer, size C.uint64_t) C.int32_t {
	r := cgo.Handle(self).Value().(*relay)
	return r.ask(func() error { return r.move(unsafe.Slice((*byte)(data), size)) })
}
