package gpuann

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"io"
	"sync"
	"unsafe"
)

// Search returns the k nearest rows of each of queries: best first, with ties going to the lower
// id. A query that is not finite, or is zero under cosine, has none.
func (x *Index) Search(
	ctx context.Context, queries Vectors, k int, options *SearchOptions,
) ([][]Hit, error) {
	var a arguments
	defer a.release()
	index, q := a.indexAndRows(x, "queries", queries)
	how, out := a.searchOptions(options), a.slots(int(q.count), k)
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_search(index, unsafe.Pointer(&q.data[0]), q.kind, q.count,
			C.int64_t(k), how, out.idsAt(), out.distancesAt(), out.countsAt(), &call.options, cause)
	})
	if err != nil {
		return nil, err
	}
	return out.byQuery(k), nil
}

// A Candidate is a row that a search found by its code.
type Candidate struct {
	_          struct{}
	ID         int64
	Distance   float32 // an estimate
	ErrorBound float32 // how far its true distance may be from that
}

// SearchCandidates is for a caller that keeps the vectors and re-ranks for itself. It returns the
// best k rows of each of queries by their scalar codes.
func (x *Index) SearchCandidates(
	ctx context.Context, queries Vectors, k int, options *SearchOptions,
) ([][]Candidate, error) {
	var a arguments
	defer a.release()
	index, q := a.indexAndRows(x, "queries", queries)
	how, out := a.searchOptions(options), a.slots(int(q.count), k)
	bounds, all := allocate[C.float](&a, int(q.count), k), allocate[Candidate](&a, int(q.count), k)
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_search_candidates(index, unsafe.Pointer(&q.data[0]), q.kind, q.count,
			C.int64_t(k), how, out.idsAt(), out.distancesAt(), (*C.float)(address(bounds)),
			out.countsAt(), &call.options, cause)
	})
	if err != nil {
		return nil, err
	}
	results := make([][]Candidate, q.count)
	for query, hits := range out.byQuery(k) {
		start, end := query*k, query*k+len(hits)
		for i, hit := range hits {
			bound := float32(bounds[start+i])
			all[start+i] = Candidate{ID: hit.ID, Distance: hit.Distance, ErrorBound: bound}
		}
		results[query] = all[start:end:end]
	}
	return results, nil
}

// Room for the hits of a range search, at its first try.
const (
	firstCapacity         = 1024
	firstCapacityPerQuery = 64
)

// SearchRange returns the rows whose distance from each of queries is at most radius, or under inner
// product at least, with the recall of a search. Under L2 the radius is squared, as distances are.
func (x *Index) SearchRange(
	ctx context.Context, queries Vectors, radius float32, options *SearchOptions,
) ([][]Hit, error) {
	var a arguments
	defer a.release()
	index, q := a.indexAndRows(x, "queries", queries)
	how := a.searchOptions(options)
	for capacity := firstCapacity + firstCapacityPerQuery*q.count; ; {
		out := a.outputs(int(capacity), 1, int(q.count)+1)
		if a.err != nil {
			return nil, a.err
		}
		err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
			return C.gpuann_index_search_range(index, unsafe.Pointer(&q.data[0]), q.kind, q.count,
				C.float(radius), how, capacity, out.idsAt(), out.distancesAt(), out.countsAt(),
				&call.options, cause)
		})
		if err == nil {
			return out.byOffset(), nil
		}
		if !errors.Is(err, errBufferTooSmall) {
			return nil, err
		}
		found := out.counts[q.count]
		capacity = found + found/8 // The spare room is for rows that are added meanwhile.
	}
}

// A Cursor gives the neighbours of one query, for as long as more are wanted. It may outlive its
// index and its filter, and does not hold up changes. Each row that is in the index throughout
// comes exactly once. Unless the search is exact, a later hit may be better than an earlier one.
type Cursor struct {
	handle *handle
	turn   *sync.Mutex // The library takes one call on a cursor at a time.
}

// NewCursor makes a cursor for one query. It keeps to the recall of options, or starts at their
// probes.
func (x *Index) NewCursor(
	ctx context.Context, query Vectors, options *SearchOptions,
) (*Cursor, error) {
	var a arguments
	defer a.release()
	index, q := a.indexAndRows(x, "query", query)
	if q.count != 1 {
		a.fail(invalid("query has %d vectors, but a cursor takes one", q.count))
	}
	how := a.searchOptions(options)
	var made *C.gpuann_cursor
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_cursor_create(index, unsafe.Pointer(&q.data[0]), q.kind, how, &made,
			&call.options, cause)
	})
	if err != nil {
		return nil, err
	}
	destroy := func() { C.gpuann_cursor_destroy(made) }
	return &Cursor{newHandle(unsafe.Pointer(made), destroy), new(sync.Mutex)}, nil
}

// Next returns the next k hits, best first. There are fewer only when the index is exhausted, and
// when there are none the error is [io.EOF].
func (c *Cursor) Next(ctx context.Context, k int) ([]Hit, error) {
	if c == nil {
		c = &Cursor{}
	}
	var a arguments
	defer a.release()
	cursor, turn, out := (*C.gpuann_cursor)(a.hold("cursor", c.handle)), c.turn, a.slots(1, k)
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		turn.Lock()
		defer turn.Unlock()
		return C.gpuann_cursor_next(cursor, C.int64_t(k),
			out.idsAt(), out.distancesAt(), out.countsAt(), &call.options, cause)
	})
	if err != nil {
		return nil, err
	}
	if out.counts[0] == 0 {
		return nil, io.EOF
	}
	return out.byQuery(k)[0], nil
}

// Close frees the cursor. The error is always nil.
func (c *Cursor) Close() error {
	if c != nil {
		c.handle.close()
	}
	return nil
}
