package gpuann

// #cgo pkg-config: gpuann
// #include <stdlib.h>
// #include "bridge.h"
import "C"

import (
	"context"
	"runtime/cgo"
	"unsafe"
)

// Progress says how far a call has got: Done of Total units of Task are finished.
type Progress struct {
	_     struct{}
	Task  string // in words fit to show to people
	Done  int64
	Total int64
}

type progressKey struct{}

// WithProgress returns a context that makes the calls that get it tell report how far they have
// got. To stop a call, cancel the context. The package's rules for callbacks apply.
func WithProgress(ctx context.Context, report func(Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// An operation calls the library once.
type operation func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status

// A transfer reads into, or writes from, all of a buffer of the library's.
type transfer func(buffer []byte) error

// query makes a call that is quick, and has no callbacks.
func (a *arguments) query(op func(cause *C.gpuann_error) C.gpuann_status) error {
	if a.err != nil {
		return a.err
	}
	var cause C.gpuann_error
	return statusError(op(&cause), &cause)
}

// run makes a call that ctx can cancel and watch.
func (a *arguments) run(ctx context.Context, op operation) error {
	return a.stream(ctx, nil, op)
}

// stream is run, for a call that reads or writes.
func (a *arguments) stream(ctx context.Context, move transfer, op operation) error {
	a.fail(ctx.Err())
	if a.err != nil {
		return a.err
	}
	report, _ := ctx.Value(progressKey{}).(func(Progress))
	r := &relay{ctx: ctx, report: report, move: move}
	var self cgo.Handle
	if report != nil || move != nil {
		self = cgo.NewHandle(r)
		defer self.Delete()
	}
	call := C.bridge_new_call(C.uintptr_t(self), asInt(report != nil))
	if call == nil {
		return ErrOutOfMemory
	}
	defer C.free(unsafe.Pointer(call))

	var status C.gpuann_status
	var cause C.gpuann_error
	if self == 0 && ctx.Done() == nil {
		status = op(call, &cause)
	} else {
		r.serve(func() { status = op(call, &cause) }, func() { C.gpuann_cancel(&call.token) })
	}
	switch {
	case status != C.GPUANN_OK && r.failure != nil:
		return r.failure
	case status == C.GPUANN_CANCELLED:
		return ctx.Err()
	}
	return statusError(status, &cause)
}

func asInt(condition bool) C.int {
	if condition {
		return 1
	}
	return 0
}
