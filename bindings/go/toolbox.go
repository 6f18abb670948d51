package gpuann

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"
)

// KNNGraph finds the k nearest other rows of each of vectors: no row is its own neighbour, though a
// copy of it may be. An id is a row number.
func (c *Context) KNNGraph(
	ctx context.Context, dimension int, vectors Vectors, k int, options *KNNGraphOptions,
) ([][]Hit, error) {
	var a arguments
	defer a.release()
	home, width := a.context(c), a.int32("dimension", dimension)
	v := a.rows("vectors", vectors, dimension)
	how, out := a.knnGraphOptions(options), a.slots(int(v.count), k)
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_knn_graph(home, width, unsafe.Pointer(&v.data[0]), v.kind, v.count,
			C.int64_t(k), how, out.idsAt(), out.distancesAt(), &call.options, cause)
	})
	if err != nil {
		return nil, err
	}
	for slot, id := range out.ids {
		if id >= 0 {
			out.counts[slot/k]++
		}
	}
	return out.byQuery(k), nil
}

// Clusters is what KMeans found. A cluster may be empty, as some must be if few rows are distinct.
type Clusters struct {
	_         struct{}
	Centroids F32       // one vector for each cluster
	Labels    []int64   // for each row, the number of the nearest centroid
	Distances []float32 // for each row, from that centroid
}

// KMeans divides vectors into so many clusters.
func (c *Context) KMeans(
	ctx context.Context, dimension int, vectors Vectors, clusters int, options *KMeansOptions,
) (Clusters, error) {
	var a arguments
	defer a.release()
	home, width := a.context(c), a.int32("dimension", dimension)
	v, how := a.rows("vectors", vectors, dimension), a.kmeansOptions(options)
	// The library would refuse it too, but only after the centroids had been allocated.
	if clusters < 1 || clusters > int(v.count) {
		a.fail(invalid("clusters is %d, but must be from 1 to the %d vectors", clusters, v.count))
	}
	found := Clusters{
		Centroids: allocate[float32](&a, clusters, dimension),
		Labels:    allocate[int64](&a, int(v.count), 1),
		Distances: allocate[float32](&a, int(v.count), 1),
	}
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_kmeans(home, width, unsafe.Pointer(&v.data[0]), v.kind, v.count,
			C.int64_t(clusters), how, (*C.float)(address(found.Centroids)),
			(*C.int64_t)(address(found.Labels)), (*C.float)(address(found.Distances)),
			&call.options, cause)
	})
	if err != nil {
		return Clusters{}, err
	}
	return found, nil
}
