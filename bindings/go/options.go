package gpuann

// #include <gpuann.h>
import "C"

// ContextOptions limits the threads and memory of a [Context].
type ContextOptions struct {
	_               struct{} // Literals must name their fields, so that more can be added.
	Threads         int      // most that work on one call; default: the usable processors
	ScratchBytes    uint64   // the cap on each device; default: 2 GiB on a GPU, 256 MiB on the CPU
	GPUBudgetBytes  uint64   // most that the context and its indexes hold on each GPU
	HostBudgetBytes uint64   // and on the host; default: no limit
}

func (a *arguments) contextOptions(o *ContextOptions) *C.gpuann_context_options {
	if o == nil {
		return nil
	}
	return &C.gpuann_context_options{
		struct_size:       C.sizeof_gpuann_context_options,
		threads:           a.int32("Threads", o.Threads),
		scratch_bytes:     C.uint64_t(o.ScratchBytes),
		gpu_budget_bytes:  C.uint64_t(o.GPUBudgetBytes),
		host_budget_bytes: C.uint64_t(o.HostBudgetBytes),
	}
}

// IndexOptions says what an [Index] is, and how it is held and searched.
type IndexOptions struct {
	_ struct{}

	// These are fixed for the index's life, except as Retrain says.
	Kind          Kind      // default IVFPQ
	Metric        Metric    // default L2
	Lists         int       // default: about the square root of the rows
	Subquantizers int       // 1 to the dimension; default: one for every 2 to 8 components
	Bits          int       // of each sub-quantizer, 4 to 8, default 8; or of each component, 1 to 8
	Components    int       // that a scalar code keeps; default: training chooses, with Bits
	SecondList    Switch    // keep each row in two lists; default Off, except that Auto chooses
	Refine        Switch    // store the vectors and re-rank from them; default Off, except under Auto
	VectorType    Precision // of stored vectors; default Float32
	Attributes    int       // of each row, up to MaxAttributes, for predicates to test

	// These are saved, and loading or copying may change them.
	Recall           float64       // for searches that give none; default 0.95, unless Probes is set
	Probes           int           // likewise, in place of a Recall
	Rerank           int           // likewise; default: as needed, with Refine on
	ScoringType      Precision     // Float16, the default, allows tensor cores
	PrecomputedTerms Switch        // 4 bytes a row that speed up small batches; usually On
	IDStorage        IDStorage     // default IDsOnDevice64
	VectorStorage    VectorStorage // default VectorsOnDevice
	Distribution     Distribution  // default Replicas

	// These are for training.
	Rotation     Switch // learn a rotation (OPQ) that makes codes closer; default: if it pays
	ExpectedRows int    // sizes the default Lists; default: the rows given to training
	Seed         uint64
}

func (a *arguments) indexOptions(o *IndexOptions) *C.gpuann_index_options {
	if o == nil {
		return nil
	}
	return &C.gpuann_index_options{
		struct_size:       C.sizeof_gpuann_index_options,
		kind:              C.int32_t(o.Kind),
		metric:            C.int32_t(o.Metric),
		lists:             a.int32("Lists", o.Lists),
		subquantizers:     a.int32("Subquantizers", o.Subquantizers),
		bits:              a.int32("Bits", o.Bits),
		refine:            C.int32_t(o.Refine),
		vector_type:       C.int32_t(o.VectorType),
		probes:            a.int32("Probes", o.Probes),
		rerank:            a.int32("Rerank", o.Rerank),
		scoring_type:      C.int32_t(o.ScoringType),
		precomputed_terms: C.int32_t(o.PrecomputedTerms),
		id_storage:        C.int32_t(o.IDStorage),
		vector_storage:    C.int32_t(o.VectorStorage),
		distribution:      C.int32_t(o.Distribution),
		rotation:          C.int32_t(o.Rotation),
		expected_rows:     C.int64_t(o.ExpectedRows),
		seed:              C.uint64_t(o.Seed),
		components:        a.int32("Components", o.Components),
		second_list:       C.int32_t(o.SecondList),
		attributes:        a.int32("Attributes", o.Attributes),
		recall:            C.double(o.Recall),
	}
}

func newIndexOptions(c *C.gpuann_index_options) IndexOptions {
	return IndexOptions{
		Kind:             Kind(c.kind),
		Metric:           Metric(c.metric),
		Lists:            int(c.lists),
		Subquantizers:    int(c.subquantizers),
		Bits:             int(c.bits),
		Refine:           Switch(c.refine),
		VectorType:       Precision(c.vector_type),
		Probes:           int(c.probes),
		Rerank:           int(c.rerank),
		ScoringType:      Precision(c.scoring_type),
		PrecomputedTerms: Switch(c.precomputed_terms),
		IDStorage:        IDStorage(c.id_storage),
		VectorStorage:    VectorStorage(c.vector_storage),
		Distribution:     Distribution(c.distribution),
		Rotation:         Switch(c.rotation),
		ExpectedRows:     int(c.expected_rows),
		Seed:             uint64(c.seed),
		Components:       int(c.components),
		SecondList:       Switch(c.second_list),
		Attributes:       int(c.attributes),
		Recall:           float64(c.recall),
	}
}

// SearchOptions says how one search trades speed for recall, and which rows it may find.
type SearchOptions struct {
	_ struct{}
	// Recall is the share of their nearest rows that queries should find on average, at most 1. Each
	// probes and re-ranks as much as that needs. Default: the index's, which is usually 0.95.
	Recall float64
	// Probes is the lists to scan for each query, in place of a Recall; more than there are means all.
	Probes int
	// Rerank is the candidates to re-rank from the stored vectors, raised to k; or NoRerank.
	// Default: the index's.
	Rerank int
	// With a Filter, only rows that it allows are found, and k of them if there are that many.
	Filter *Filter
	// With Predicates, each query finds only rows that pass its own, and k of them likewise.
	Predicates *Predicates
}

func (a *arguments) searchOptions(o *SearchOptions) *C.gpuann_search_options {
	if o == nil {
		return nil
	}
	return &C.gpuann_search_options{
		struct_size: C.sizeof_gpuann_search_options,
		probes:      a.int32("Probes", o.Probes),
		rerank:      a.int32("Rerank", o.Rerank),
		filter:      a.filter(o.Filter),
		predicates:  a.predicates(o.Predicates),
		recall:      C.double(o.Recall),
	}
}

// KNNOptions are those of [Context.KNN].
type KNNOptions struct {
	_      struct{}
	Metric Metric // default L2
}

func (a *arguments) knnOptions(o *KNNOptions) *C.gpuann_knn_options {
	if o == nil {
		return nil
	}
	return &C.gpuann_knn_options{struct_size: C.sizeof_gpuann_knn_options, metric: C.int32_t(o.Metric)}
}

// KNNGraphOptions is for [Context.KNNGraph].
type KNNGraphOptions struct {
	_      struct{}
	Metric Metric  // default L2
	Recall float64 // the share of its nearest rows that a row finds; default 0.95, and 1 is exact
	Seed   uint64
}

func (a *arguments) knnGraphOptions(o *KNNGraphOptions) *C.gpuann_knn_graph_options {
	if o == nil {
		return nil
	}
	return &C.gpuann_knn_graph_options{
		struct_size: C.sizeof_gpuann_knn_graph_options,
		metric:      C.int32_t(o.Metric),
		recall:      C.double(o.Recall),
		seed:        C.uint64_t(o.Seed),
	}
}

// KMeansOptions is for [Context.KMeans].
type KMeansOptions struct {
	_          struct{}
	Metric     Metric // L2, the default; or Cosine, for which rows and centroids are normalised
	Iterations int    // most of Lloyd's steps
	SampleRows int    // drawn at random, to fit the centroids to; at least one for each cluster
	Seed       uint64
}

func (a *arguments) kmeansOptions(o *KMeansOptions) *C.gpuann_kmeans_options {
	if o == nil {
		return nil
	}
	return &C.gpuann_kmeans_options{
		struct_size: C.sizeof_gpuann_kmeans_options,
		metric:      C.int32_t(o.Metric),
		iterations:  a.int32("Iterations", o.Iterations),
		sample_rows: C.int64_t(o.SampleRows),
		seed:        C.uint64_t(o.Seed),
	}
}
