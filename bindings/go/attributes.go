package gpuann

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"
)

// MaxAttributes is the most that a row may have.
const MaxAttributes = C.GPUANN_MAX_ATTRIBUTES

// Attributes holds those of some rows.
type Attributes struct {
	_      struct{}
	Values []int64 // all of the index's attributes, for each row in turn
	Nulls  []uint8 // a byte for each row, with bit a set if attribute a is null; may be nil
}

// attributes gives the addresses of the values and the nulls of so many rows.
func (a *arguments) attributes(x *Index, given Attributes, rows int) (*C.int64_t, *C.uint8_t) {
	if x != nil && len(given.Values) != rows*x.attributes {
		a.fail(invalid("there are %d Values for %d rows of %d attributes",
			len(given.Values), rows, x.attributes))
	}
	if given.Nulls != nil && len(given.Nulls) != rows {
		a.fail(invalid("there are %d Nulls for %d rows", len(given.Nulls), rows))
	}
	return (*C.int64_t)(address(given.Values)), (*C.uint8_t)(address(given.Nulls))
}

// AddWithAttributes is Add, for rows that have these attributes. A row that is written without
// keeps those of the row that it replaces, and else has them all null.
func (x *Index) AddWithAttributes(
	ctx context.Context, vectors Vectors, ids []int64, attributes Attributes,
) error {
	_, err := x.writeWithAttributes(ctx, vectors, ids, attributes, C.GPUANN_OFF)
	return err
}

// UpsertWithAttributes is Upsert, for rows that have these attributes.
func (x *Index) UpsertWithAttributes(
	ctx context.Context, vectors Vectors, ids []int64, attributes Attributes,
) (int, error) {
	return x.writeWithAttributes(ctx, vectors, ids, attributes, C.GPUANN_ON)
}

func (x *Index) writeWithAttributes(
	ctx context.Context, vectors Vectors, ids []int64, attributes Attributes, replace C.int32_t,
) (int, error) {
	var a arguments
	defer a.release()
	index, v := a.indexAndRows(x, "vectors", vectors)
	var given *C.int64_t
	if ids != nil || replace == C.GPUANN_ON {
		given = a.ids(ids, v)
	}
	values, nulls := a.attributes(x, attributes, int(v.count))
	var replaced C.int64_t
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_add_with_attributes(index, unsafe.Pointer(&v.data[0]), v.kind, v.count,
			given, values, nulls, replace, &replaced, &call.options, cause)
	})
	if err != nil {
		return 0, err
	}
	return int(replaced), nil
}

// SetAttributes changes the attributes of the rows with these ids, and returns how many of the ids
// are in the index. If only names some attributes by number, the rest are left as they are.
func (x *Index) SetAttributes(
	ctx context.Context, ids []int64, attributes Attributes, only ...int,
) (int, error) {
	var a arguments
	defer a.release()
	index, _ := a.index(x)
	values, nulls := a.attributes(x, attributes, len(ids))
	var which C.uint32_t
	if only == nil {
		which = C.GPUANN_ALL_ATTRIBUTES
	}
	for _, attribute := range only {
		if a.err == nil && (attribute < 0 || attribute >= x.attributes) {
			a.fail(invalid("only has attribute %d, but the index has %d", attribute, x.attributes))
		}
		which |= 1 << uint(attribute)
	}
	found := allocate[uint8](&a, len(ids), 1)
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_set_attributes(index, (*C.int64_t)(address(ids)), C.int64_t(len(ids)),
			values, nulls, which, (*C.uint8_t)(address(found)), &call.options, cause)
	})
	if err != nil {
		return 0, err
	}
	count := 0
	for _, flag := range found {
		count += int(flag)
	}
	return count, nil
}

// ReadAttributes returns the attributes of the row with each id, and whether it is in the index.
// Those of an absent row are null, and the value of a null is 0.
func (x *Index) ReadAttributes(ctx context.Context, ids []int64) (Attributes, []bool, error) {
	var a arguments
	defer a.release()
	index, _ := a.index(x)
	var read Attributes
	if a.err == nil && x.attributes > 0 {
		read.Values = allocate[int64](&a, len(ids), x.attributes)
	}
	read.Nulls = allocate[uint8](&a, len(ids), 1)
	found := allocate[bool](&a, len(ids), 1)
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_read_attributes(index, (*C.int64_t)(address(ids)), C.int64_t(len(ids)),
			(*C.int64_t)(address(read.Values)), (*C.uint8_t)(address(read.Nulls)),
			(*C.uint8_t)(address(found)), &call.options, cause)
	})
	if err != nil {
		return Attributes{}, nil, err
	}
	return read, found, nil
}
