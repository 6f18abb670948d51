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
	Nulls  []bool  // whether each of Values is null; nil if none is
}

// attributes checks that given has width of them for each row, and lays them out for the library
// as those from first on: all the values of each row, and a byte with a bit for each null.
func (a *arguments) attributes(
	x *Index, given Attributes, rows, first, width int,
) (*C.int64_t, *C.uint8_t) {
	if len(given.Values) != rows*width {
		a.fail(invalid("there are %d Values for %d rows of %d each", len(given.Values), rows, width))
	}
	if given.Nulls != nil && len(given.Nulls) != len(given.Values) {
		a.fail(invalid("there are %d Nulls for %d Values", len(given.Nulls), len(given.Values)))
	}
	values, nulls := given.Values, allocate[uint8](a, rows, 1)
	if width != x.AttributeCount() {
		values = allocate[int64](a, rows, x.AttributeCount())
	}
	if a.err != nil {
		return nil, nil
	}
	for i, value := range given.Values {
		row, attribute := i/width, first+i%width
		if width != x.attributes {
			values[row*x.attributes+attribute] = value
		}
		if given.Nulls != nil && given.Nulls[i] {
			nulls[row] |= 1 << attribute
		}
	}
	return (*C.int64_t)(address(values)), (*C.uint8_t)(address(nulls))
}

// AttributeCount is the number of attributes of each row.
func (x *Index) AttributeCount() int {
	if x == nil {
		return 0
	}
	return x.attributes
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
	values, nulls := a.attributes(x, attributes, int(v.count), 0, x.AttributeCount())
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

// SetAttributes changes all the attributes of the rows with these ids, and returns how many of the
// ids are in the index.
func (x *Index) SetAttributes(ctx context.Context, ids []int64, attributes Attributes) (int, error) {
	return x.setAttributes(ctx, ids, attributes, 0, x.AttributeCount())
}

// SetAttribute is SetAttributes for one attribute, so values has one for each id.
func (x *Index) SetAttribute(
	ctx context.Context, ids []int64, attribute int, values Attributes,
) (int, error) {
	if attribute < 0 || attribute >= x.AttributeCount() {
		return 0, invalid("attribute is %d, but the index has %d", attribute, x.AttributeCount())
	}
	return x.setAttributes(ctx, ids, values, attribute, 1)
}

func (x *Index) setAttributes(
	ctx context.Context, ids []int64, attributes Attributes, first, width int,
) (int, error) {
	var a arguments
	defer a.release()
	index, _ := a.index(x)
	values, nulls := a.attributes(x, attributes, len(ids), first, width)
	var which C.uint32_t = C.GPUANN_ALL_ATTRIBUTES
	if width == 1 {
		which = 1 << first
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
		read.Nulls = allocate[bool](&a, len(ids), x.attributes)
	}
	nulls, found := allocate[uint8](&a, len(ids), 1), allocate[bool](&a, len(ids), 1)
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_read_attributes(index, (*C.int64_t)(address(ids)), C.int64_t(len(ids)),
			(*C.int64_t)(address(read.Values)), (*C.uint8_t)(address(nulls)),
			(*C.uint8_t)(address(found)), &call.options, cause)
	})
	if err != nil {
		return Attributes{}, nil, err
	}
	for i := range read.Nulls {
		read.Nulls[i] = nulls[i/x.attributes]>>(i%x.attributes)&1 == 1
	}
	return read, found, nil
}
