package gpuann

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"
)

// A Condition tests one attribute of a row, given by its number. As in SQL, a null meets none but
// [IsNull].
type Condition struct {
	attribute  int
	comparison C.int32_t
	value      int64
	members    []int64
}

// Equal is met if the attribute is value.
func Equal(attribute int, value int64) Condition {
	return Condition{attribute, C.GPUANN_COMPARE_EQUAL, value, nil}
}

// NotEqual is met if the attribute is another value.
func NotEqual(attribute int, value int64) Condition {
	return Condition{attribute, C.GPUANN_COMPARE_NOT_EQUAL, value, nil}
}

// Less is met if the attribute is below value.
func Less(attribute int, value int64) Condition {
	return Condition{attribute, C.GPUANN_COMPARE_LESS, value, nil}
}

// LessOrEqual is met if the attribute is at most value.
func LessOrEqual(attribute int, value int64) Condition {
	return Condition{attribute, C.GPUANN_COMPARE_LESS_OR_EQUAL, value, nil}
}

// Greater is met if the attribute is above value.
func Greater(attribute int, value int64) Condition {
	return Condition{attribute, C.GPUANN_COMPARE_GREATER, value, nil}
}

// GreaterOrEqual is met if the attribute is at least value.
func GreaterOrEqual(attribute int, value int64) Condition {
	return Condition{attribute, C.GPUANN_COMPARE_GREATER_OR_EQUAL, value, nil}
}

// In is met if the attribute is one of members, which may be in any order.
func In(attribute int, members ...int64) Condition {
	return Condition{attribute, C.GPUANN_COMPARE_IN, int64(len(members)), members}
}

// NotIn is met if the attribute is a value, and none of members.
func NotIn(attribute int, members ...int64) Condition {
	return Condition{attribute, C.GPUANN_COMPARE_NOT_IN, int64(len(members)), members}
}

// IsNull is met if the attribute is null.
func IsNull(attribute int) Condition { return Condition{attribute, C.GPUANN_COMPARE_IS_NULL, 0, nil} }

// IsNotNull is met if the attribute is any value.
func IsNotNull(attribute int) Condition {
	return Condition{attribute, C.GPUANN_COMPARE_IS_NOT_NULL, 0, nil}
}

// A row passes a Predicate if it meets all of its conditions.
type Predicate []Condition

// Predicates holds one Predicate for all the queries of a search, or one for each. They serve any
// searches of any indexes, and are cheap to make.
type Predicates struct{ handle *handle }

// NewPredicates takes one predicate, or one for each query in their order.
func (c *Context) NewPredicates(ctx context.Context, predicates ...Predicate) (*Predicates, error) {
	var a arguments
	defer a.release()
	home := a.context(c)
	conditions := make([]C.gpuann_condition, 0, len(predicates))
	offsets := make([]C.int64_t, len(predicates)+1)
	var members []int64
	for i, predicate := range predicates {
		for _, each := range predicate {
			conditions = append(conditions, C.gpuann_condition{
				attribute:  a.int32("attribute", each.attribute),
				comparison: each.comparison,
				value:      C.int64_t(each.value),
			})
			members = append(members, each.members...)
		}
		offsets[i+1] = C.int64_t(len(conditions))
	}
	var made *C.gpuann_predicates
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_predicates_create(home, C.int64_t(len(predicates)),
			(*C.gpuann_condition)(address(conditions)), C.int64_t(len(conditions)), &offsets[0],
			(*C.int64_t)(address(members)), C.int64_t(len(members)), &made, &call.options, cause)
	})
	if err != nil {
		return nil, err
	}
	destroy := func() { C.gpuann_predicates_destroy(made) }
	return &Predicates{newHandle(unsafe.Pointer(made), destroy)}, nil
}

// Close frees the predicates, once the calls and cursors that use them are done. The error is
// always nil.
func (p *Predicates) Close() error {
	if p != nil {
		p.handle.close()
	}
	return nil
}

// predicates gives nil for none.
func (a *arguments) predicates(p *Predicates) *C.gpuann_predicates {
	if p == nil {
		return nil
	}
	return (*C.gpuann_predicates)(a.hold("predicates", p.handle))
}
