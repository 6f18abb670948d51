package gpuann

import (
	"runtime"
	"sync"
	"unsafe"
)

// A handle owns an object of the library, and destroys it once it is closed and no call is using
// it. Public types hold it by pointer, so that copying one of them is harmless.
type handle struct {
	object  unsafe.Pointer
	destroy func()

	mutex  sync.Mutex
	users  int
	closed bool
}

func newHandle(object unsafe.Pointer, destroy func()) *handle {
	h := &handle{object: object, destroy: destroy}
	runtime.SetFinalizer(h, (*handle).close)
	return h
}

// acquire keeps the object alive until release.
func (h *handle) acquire() bool {
	if h == nil {
		return false
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !h.closed {
		h.users++
	}
	return !h.closed
}

func (h *handle) release() {
	h.mutex.Lock()
	h.users--
	last := h.closed && h.users == 0
	h.mutex.Unlock()
	if last {
		h.destroy()
	}
}

func (h *handle) close() {
	if h.acquire() {
		h.mutex.Lock()
		h.closed = true
		h.mutex.Unlock()
		h.release()
	}
}
