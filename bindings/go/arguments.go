package gpuann

// #include <stdlib.h>
// #include <gpuann.h>
import "C"

import (
	"fmt"
	"math"
	"strings"
	"unsafe"
)

// arguments checks and converts the arguments of one call, and holds its handles. It remembers the
// first that is bad, and the call is then not made.
type arguments struct {
	err  error
	held []*handle
}

func (a *arguments) fail(err error) {
	if a.err == nil {
		a.err = err
	}
}

// hold gives the handle's object, which stays alive until release.
func (a *arguments) hold(name string, h *handle) unsafe.Pointer {
	if !h.acquire() {
		a.fail(fmt.Errorf("%w %s", ErrClosed, name))
		return nil
	}
	a.held = append(a.held, h)
	return h.object
}

func (a *arguments) release() {
	for _, h := range a.held {
		h.release()
	}
}

func (a *arguments) int32(name string, value int) C.int32_t {
	if value != int(int32(value)) {
		a.fail(invalid("%s is %d, which does not fit in 32 bits", name, value))
	}
	return C.int32_t(value)
}

func (a *arguments) string(name, value string) *C.char {
	if at := strings.IndexByte(value, 0); at >= 0 {
		a.fail(invalid("%s has a NUL byte at position %d", name, at))
	}
	return (*C.char)(address([]byte(value + "\x00")))
}

// ids gives the address of one id for each of the rows.
func (a *arguments) ids(ids []int64, of rows) *C.int64_t {
	if len(ids) != int(of.count) {
		a.fail(invalid("there are %d ids for %d vectors", len(ids), of.count))
	}
	return (*C.int64_t)(address(ids))
}

// address gives nil for an empty slice.
func address[T any](elements []T) unsafe.Pointer {
	if len(elements) == 0 {
		return nil
	}
	return unsafe.Pointer(&elements[0])
}

// firstByte is for arguments of type void*, which must be written unsafe.Pointer(&first[0]) in the
// call itself. Given any other form, cgo panics if the elements are an array in a struct that also
// has pointers.
func firstByte[T any](elements []T) (first []byte) {
	if len(elements) == 0 {
		return []byte{0}
	}
	return unsafe.Slice((*byte)(address(elements)), 1)
}

// allocate makes room for rows x columns outputs, unless an argument is bad or there is none.
func allocate[T any](a *arguments, rows, columns int) []T {
	if a.err != nil {
		return nil
	}
	var element T
	size := int(unsafe.Sizeof(element))
	if rows > math.MaxInt/size/columns || !isGranted(rows*columns*size) {
		a.fail(fmt.Errorf("%w: cannot allocate %d x %d results", ErrOutOfMemory, rows, columns))
		return nil
	}
	return make([]T, rows*columns)
}

// isGranted asks the system for a large block, because Go ends the process if make is refused one.
func isGranted(bytes int) bool {
	const large = 1 << 28
	if bytes < large {
		return true
	}
	block := C.calloc(C.size_t(bytes), 1)
	C.free(block)
	return block != nil
}
