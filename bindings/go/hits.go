package gpuann

// #include <gpuann.h>
import "C"

// A Hit is a row that a search found.
type Hit struct {
	ID       int64
	Distance float32 // from the query, as the Metric defines it
}

// outputs is where the library writes hits, and room for them as Go gives them.
type outputs struct {
	ids       []C.int64_t
	distances []C.float
	counts    []C.int64_t // of each query's hits; in a range search, their offsets
	hits      []Hit
}

func (a *arguments) outputs(rows, columns, counts int) outputs {
	return outputs{
		hits:      allocate[Hit](a, rows, columns),
		ids:       allocate[C.int64_t](a, rows, columns),
		distances: allocate[C.float](a, rows, columns),
		counts:    allocate[C.int64_t](a, counts, 1),
	}
}

// slots makes room for k hits of each query. The library would refuse a bad k too, but only after
// that.
func (a *arguments) slots(queries, k int) outputs {
	a.fail(limitsError)
	if k < 1 || k > limits.MaxK {
		a.fail(invalid("k is %d, but must be from 1 to %d", k, limits.MaxK))
	}
	return a.outputs(queries, k, queries)
}

var limits, limitsError = GetLimits()

func (o *outputs) idsAt() *C.int64_t     { return (*C.int64_t)(address(o.ids)) }
func (o *outputs) distancesAt() *C.float { return (*C.float)(address(o.distances)) }
func (o *outputs) countsAt() *C.int64_t  { return (*C.int64_t)(address(o.counts)) }

// span gives the hits from start to before end. Appending to them does not overwrite the next.
func (o *outputs) span(start, end int) []Hit {
	for i := start; i < end; i++ {
		o.hits[i] = Hit{int64(o.ids[i]), float32(o.distances[i])}
	}
	return o.hits[start:end:end]
}

func (o *outputs) byQuery(k int) [][]Hit {
	results := make([][]Hit, len(o.counts))
	for query, count := range o.counts {
		results[query] = o.span(query*k, query*k+int(count))
	}
	return results
}

func (o *outputs) byOffset() [][]Hit {
	results := make([][]Hit, len(o.counts)-1)
	for query := range results {
		results[query] = o.span(int(o.counts[query]), int(o.counts[query+1]))
	}
	return results
}
