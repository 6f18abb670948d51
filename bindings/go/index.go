package gpuann

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"
)

// An Index holds vectors with ids. Searches run side by side, changes take turns, and a search sees
// a change whole or not at all.
type Index struct {
	handle     *handle
	dimension  int
	attributes int
}

// NewIndex makes an empty index of vectors with dimension components.
func (c *Context) NewIndex(dimension int, options *IndexOptions) (*Index, error) {
	var a arguments
	defer a.release()
	home, width, how := a.context(c), a.int32("dimension", dimension), a.indexOptions(options)
	var made *C.gpuann_index
	err := a.query(func(cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_create(home, width, how, &made, cause)
	})
	return adoptIndex(made, err)
}

// adoptIndex takes over what a call has made, unless it failed.
func adoptIndex(made *C.gpuann_index, err error) (*Index, error) {
	if err != nil {
		return nil, err
	}
	x := &Index{handle: newHandle(unsafe.Pointer(made), func() { C.gpuann_index_destroy(made) })}
	info := C.gpuann_index_info{struct_size: C.sizeof_gpuann_index_info}
	options := C.gpuann_index_options{struct_size: C.sizeof_gpuann_index_options}
	if err := x.describe(&info, &options); err != nil {
		x.Close()
		return nil, err
	}
	x.dimension, x.attributes = int(info.dimension), int(options.attributes)
	return x, nil
}

// Close frees the index, once the calls and cursors that use it are done. The error is always nil.
func (x *Index) Close() error {
	if x != nil {
		x.handle.close()
	}
	return nil
}

// index gives the object and its dimension.
func (a *arguments) index(x *Index) (*C.gpuann_index, int) {
	if x == nil {
		x = &Index{}
	}
	return (*C.gpuann_index)(a.hold("index", x.handle)), x.dimension
}

func (a *arguments) indexAndRows(x *Index, name string, vectors Vectors) (*C.gpuann_index, rows) {
	index, dimension := a.index(x)
	return index, a.rows(name, vectors, dimension)
}

// CopyTo makes an independent copy in c: this is how an index moves between the CPU and GPUs.
// Options that are set replace the index's, unless they are fixed for life.
func (x *Index) CopyTo(ctx context.Context, c *Context, options *IndexOptions) (*Index, error) {
	var a arguments
	defer a.release()
	index, _ := a.index(x)
	home, how := a.context(c), a.indexOptions(options)
	var made *C.gpuann_index
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_copy(index, home, how, &made, &call.options, cause)
	})
	return adoptIndex(made, err)
}

// Dimension returns the number of components of each vector.
func (x *Index) Dimension() int { return x.dimension }

// Info returns the index's rows, state and memory.
func (x *Index) Info() (IndexInfo, error) {
	info := C.gpuann_index_info{struct_size: C.sizeof_gpuann_index_info}
	err := x.describe(&info, nil)
	return newIndexInfo(&info), err
}

// Options returns the index's options, with the defaults resolved. Those that training chooses are
// zero until then.
func (x *Index) Options() (IndexOptions, error) {
	options := C.gpuann_index_options{struct_size: C.sizeof_gpuann_index_options}
	err := x.describe(nil, &options)
	return newIndexOptions(&options), err
}

func (x *Index) describe(info *C.gpuann_index_info, options *C.gpuann_index_options) error {
	var a arguments
	defer a.release()
	index, _ := a.index(x)
	return a.query(func(cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_get_info(index, info, options, cause)
	})
}

// Train learns the lists and codebooks from a sample of vectors, and adds no row. The index must be
// empty.
func (x *Index) Train(ctx context.Context, vectors Vectors) error {
	var a arguments
	defer a.release()
	index, v := a.indexAndRows(x, "vectors", vectors)
	return a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_train(index, unsafe.Pointer(&v.data[0]), v.kind, v.count,
			&call.options, cause)
	})
}

// Retrain trains an index that has Refine on from its own rows, while searches go on. Lists and
// Probes are chosen anew unless options gives them. It may also change the Kind, SecondList, and
// the Components and Bits of a scalar code.
func (x *Index) Retrain(ctx context.Context, options *IndexOptions) error {
	var a arguments
	defer a.release()
	index, _ := a.index(x)
	how := a.indexOptions(options)
	return a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_retrain(index, how, &call.options, cause)
	})
}

// Add adds vectors, with one non-negative id for each. An id that is repeated, or is in the index
// already, fails the call. With ids nil, the rows are numbered on from the largest id that the
// index has held, or from 0. The index must be trained, unless it has Refine on.
func (x *Index) Add(ctx context.Context, vectors Vectors, ids []int64) error {
	var a arguments
	defer a.release()
	index, v := a.indexAndRows(x, "vectors", vectors)
	var given *C.int64_t
	if ids != nil {
		given = a.ids(ids, v)
	}
	return a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_add(index, unsafe.Pointer(&v.data[0]), v.kind, v.count, given,
			&call.options, cause)
	})
}

// Upsert adds vectors, each replacing any row that has its id, and returns how many replaced one.
func (x *Index) Upsert(ctx context.Context, vectors Vectors, ids []int64) (int, error) {
	var a arguments
	defer a.release()
	index, v := a.indexAndRows(x, "vectors", vectors)
	given := a.ids(ids, v)
	var replaced C.int64_t
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_upsert(index, unsafe.Pointer(&v.data[0]), v.kind, v.count, given,
			&replaced, &call.options, cause)
	})
	if err != nil {
		return 0, err
	}
	return int(replaced), nil
}

// Remove removes the rows with these ids, and returns how many there were.
func (x *Index) Remove(ctx context.Context, ids []int64) (int, error) {
	var a arguments
	defer a.release()
	index, _ := a.index(x)
	var removed C.int64_t
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_remove(index, (*C.int64_t)(address(ids)), C.int64_t(len(ids)),
			&removed, &call.options, cause)
	})
	if err != nil {
		return 0, err
	}
	return int(removed), nil
}

// Read returns the vector with each id, or nil if it is absent: as it is stored, or else decoded
// from its code. Under cosine it has been normalised.
func (x *Index) Read(ctx context.Context, ids []int64) ([][]float32, error) {
	var a arguments
	defer a.release()
	index, dimension := a.index(x)
	all, found := allocate[float32](&a, len(ids), dimension), allocate[uint8](&a, len(ids), 1)
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_read(index, (*C.int64_t)(address(ids)), C.int64_t(len(ids)),
			(*C.float)(address(all)), (*C.uint8_t)(address(found)), &call.options, cause)
	})
	if err != nil {
		return nil, err
	}
	vectors := make([][]float32, len(ids))
	for i := range vectors {
		if end := (i + 1) * dimension; found[i] != 0 {
			vectors[i] = all[end-dimension : end : end]
		}
	}
	return vectors, nil
}
