package gpuann

// #include <gpuann.h>
import "C"

import (
	"errors"
	"fmt"
)

// The kinds of failure, for [errors.Is]. The errors that wrap them name the cause.
var (
	// ErrInvalidArgument comes with the argument, its value and the limit.
	ErrInvalidArgument = errors.New("gpuann: invalid argument")
	// ErrOutOfMemory means that an allocation failed, or would have passed a budget.
	ErrOutOfMemory = errors.New("gpuann: out of memory")
	// ErrCorruptData means that a saved index is damaged, or is not one.
	ErrCorruptData = errors.New("gpuann: corrupt data")
	// ErrIO means that a file, reader or writer failed. The error of a reader or writer is wrapped
	// too.
	ErrIO = errors.New("gpuann: I/O error")
	// ErrUnavailable means that this machine, process or build cannot do it.
	ErrUnavailable = errors.New("gpuann: unavailable")
	// ErrDeviceLost means that the GPU failed for good. Contexts on the CPU still work.
	ErrDeviceLost = errors.New("gpuann: device lost")
	// ErrInternal is a fault in the library.
	ErrInternal = errors.New("gpuann: internal error")
	// ErrClosed means that an object has been closed, or was never made.
	ErrClosed = errors.New("gpuann: closed")
)

// errBufferTooSmall never reaches a caller: the package tries again with more room.
var errBufferTooSmall = errors.New("gpuann: buffer too small")

var errorOfStatus = map[C.gpuann_status]error{
	C.GPUANN_INVALID_ARGUMENT: ErrInvalidArgument,
	C.GPUANN_OUT_OF_MEMORY:    ErrOutOfMemory,
	C.GPUANN_CORRUPT_DATA:     ErrCorruptData,
	C.GPUANN_IO_ERROR:         ErrIO,
	C.GPUANN_UNAVAILABLE:      ErrUnavailable,
	C.GPUANN_DEVICE_LOST:      ErrDeviceLost,
	C.GPUANN_BUFFER_TOO_SMALL: errBufferTooSmall,
	C.GPUANN_INTERNAL:         ErrInternal,
}

func statusError(status C.gpuann_status, cause *C.gpuann_error) error {
	if status == C.GPUANN_OK {
		return nil
	}
	kind, known := errorOfStatus[status]
	if !known {
		kind = ErrInternal
	}
	return fmt.Errorf("%w: %s", kind, C.GoString(&cause.message[0]))
}

func invalid(format string, values ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidArgument, fmt.Sprintf(format, values...))
}

// streamError is the failure of a reader or writer.
type streamError struct{ cause error }

func (e streamError) Error() string        { return ErrIO.Error() + ": " + e.cause.Error() }
func (e streamError) Is(target error) bool { return target == ErrIO }
func (e streamError) Unwrap() error        { return e.cause }
