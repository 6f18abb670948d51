package gpuann

// #include "bridge.h"
import "C"

import (
	"context"
	"sort"
	"unsafe"
)

// A Filter holds the ids that a search may find. It never changes, and serves any searches of any
// indexes at once. Reuse it: its first search of an index prepares it, and it then follows the
// index's changes.
type Filter struct{ handle *handle }

// AllowIDs makes a filter that allows only these ids, which may be in any order.
func (c *Context) AllowIDs(ctx context.Context, ids []int64) (*Filter, error) {
	return c.newFilter(ctx, C.GPUANN_FILTER_ALLOW_IDS, firstByte(ascending(ids)), len(ids))
}

// DenyIDs makes a filter that allows all but these ids, which may be in any order.
func (c *Context) DenyIDs(ctx context.Context, ids []int64) (*Filter, error) {
	return c.newFilter(ctx, C.GPUANN_FILTER_DENY_IDS, firstByte(ascending(ids)), len(ids))
}

// AllowBits makes a filter that allows only the ids whose bits are set. Id i is bit i%8 of
// byte i/8.
func (c *Context) AllowBits(ctx context.Context, bits []byte) (*Filter, error) {
	return c.newFilter(ctx, C.GPUANN_FILTER_ALLOW_BITS, firstByte(bits), 8*len(bits))
}

// DenyBits makes a filter that allows all but the ids whose bits are set, as for AllowBits.
func (c *Context) DenyBits(ctx context.Context, bits []byte) (*Filter, error) {
	return c.newFilter(ctx, C.GPUANN_FILTER_DENY_BITS, firstByte(bits), 8*len(bits))
}

// Close frees the filter, once the calls and cursors that use it are done. The error is always nil.
func (f *Filter) Close() error {
	if f != nil {
		f.handle.close()
	}
	return nil
}

// filter gives nil for no filter.
func (a *arguments) filter(f *Filter) *C.gpuann_filter {
	if f == nil {
		return nil
	}
	return (*C.gpuann_filter)(a.hold("filter", f.handle))
}

func (c *Context) newFilter(
	ctx context.Context, kind C.int32_t, data []byte, count int,
) (*Filter, error) {
	var a arguments
	defer a.release()
	home := a.context(c)
	var made *C.gpuann_filter
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_filter_create(home, kind, unsafe.Pointer(&data[0]), C.int64_t(count), &made,
			&call.options, cause)
	})
	if err != nil {
		return nil, err
	}
	return &Filter{newHandle(unsafe.Pointer(made), func() { C.gpuann_filter_destroy(made) })}, nil
}

// ascending leaves the caller's slice as it is.
func ascending(ids []int64) []int64 {
	less := func(i, j int) bool { return ids[i] < ids[j] }
	if !sort.SliceIsSorted(ids, less) {
		ids = append([]int64(nil), ids...)
		sort.Slice(ids, less)
	}
	return ids
}
