package gpuann

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"
)

// A Context holds devices, threads and scratch memory, which any number of indexes share.
type Context struct{ handle *handle }

// NewContext makes a context on devices: "auto" for the first GPU if it is usable and else the CPU,
// "cpu", "cuda", "cuda:N", or several GPUs joined by commas.
func NewContext(devices string, options *ContextOptions) (*Context, error) {
	var a arguments
	names, how := a.string("devices", devices), a.contextOptions(options)
	var made *C.gpuann_context
	err := a.query(func(cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_context_create(names, how, &made, cause)
	})
	if err != nil {
		return nil, err
	}
	return &Context{newHandle(unsafe.Pointer(made), func() { C.gpuann_context_destroy(made) })}, nil
}

// Close gives up the context. Its indexes stay usable, and the last one frees its resources. The
// error is always nil.
func (c *Context) Close() error {
	if c != nil {
		c.handle.close()
	}
	return nil
}

func (a *arguments) context(c *Context) *C.gpuann_context {
	if c == nil {
		c = &Context{}
	}
	return (*C.gpuann_context)(a.hold("context", c.handle))
}

// Info describes the context's devices, and the memory that it holds.
func (c *Context) Info() (ContextInfo, error) {
	var a arguments
	defer a.release()
	home, info := a.context(c), C.gpuann_context_info{struct_size: C.sizeof_gpuann_context_info}
	err := a.query(func(cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_context_get_info(home, &info, cause)
	})
	return newContextInfo(&info), err
}

// EstimateMemory sizes an index that is trained on rows rows and holds them.
func (c *Context) EstimateMemory(
	dimension, rows int, options *IndexOptions,
) (MemoryEstimate, error) {
	var a arguments
	defer a.release()
	home, width, how := a.context(c), a.int32("dimension", dimension), a.indexOptions(options)
	estimate := C.gpuann_memory_estimate{struct_size: C.sizeof_gpuann_memory_estimate}
	err := a.query(func(cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_estimate_memory(home, width, how, C.int64_t(rows), &estimate, cause)
	})
	return newMemoryEstimate(&estimate), err
}

// KNN finds exactly the k nearest of vectors for each of queries. An id is a row number of vectors,
// which need not fit on the device. The results are as for [Index.Search].
func (c *Context) KNN(
	ctx context.Context, dimension int, vectors, queries Vectors, k int, options *KNNOptions,
) ([][]Hit, error) {
	var a arguments
	defer a.release()
	home, width := a.context(c), a.int32("dimension", dimension)
	v, q := a.rows("vectors", vectors, dimension), a.rows("queries", queries, dimension)
	how, out := a.knnOptions(options), a.slots(int(q.count), k)
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_knn(home, width,
			unsafe.Pointer(&v.data[0]), v.kind, v.count,
			unsafe.Pointer(&q.data[0]), q.kind, q.count, C.int64_t(k), how,
			out.idsAt(), out.distancesAt(), out.countsAt(), &call.options, cause)
	})
	if err != nil {
		return nil, err
	}
	return out.byQuery(k), nil
}
