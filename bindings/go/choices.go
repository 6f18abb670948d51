package gpuann

// #include <gpuann.h>
import "C"

// Kind is how an index holds its rows.
type Kind int32

const (
	IVFPQ     Kind = C.GPUANN_KIND_IVF_PQ     // compressed and approximate; needs training
	Flat      Kind = C.GPUANN_KIND_FLAT       // exact
	IVFScalar Kind = C.GPUANN_KIND_IVF_SCALAR // as IVFPQ, with scalar codes, which scan faster
	Auto      Kind = C.GPUANN_KIND_AUTO       // stores the vectors; each training chooses the rest
)

// Metric is what a distance is.
type Metric int32

const (
	L2           Metric = C.GPUANN_METRIC_L2            // the squared distance; less is nearer
	InnerProduct Metric = C.GPUANN_METRIC_INNER_PRODUCT // more is nearer
	Cosine       Metric = C.GPUANN_METRIC_COSINE        // one minus the cosine; less is nearer
)

// Switch is an option that is on, off or, if zero, left to its default.
type Switch int32

const (
	On  Switch = C.GPUANN_ON
	Off Switch = C.GPUANN_OFF
)

// Precision is that of the numbers that an index stores or scores with.
type Precision int32

const (
	Float32 Precision = C.GPUANN_TYPE_F32
	Float16 Precision = C.GPUANN_TYPE_F16
	Int8    Precision = C.GPUANN_TYPE_I8 // with a scale for each vector; only for stored vectors
)

// IDStorage is where an index keeps its ids.
type IDStorage int32

const (
	IDsOnDevice64 IDStorage = C.GPUANN_IDS_DEVICE_64
	IDsOnDevice32 IDStorage = C.GPUANN_IDS_DEVICE_32 // refuses larger ids
	IDsOnHost     IDStorage = C.GPUANN_IDS_HOST      // saves GPU memory, and costs speed
)

// VectorStorage is where an index keeps its vectors.
type VectorStorage int32

const (
	VectorsOnDevice VectorStorage = C.GPUANN_VECTORS_DEVICE
	VectorsOnHost   VectorStorage = C.GPUANN_VECTORS_HOST // saves GPU memory, and slows re-ranking
)

// Distribution is how an index uses several devices.
type Distribution int32

const (
	Replicas Distribution = C.GPUANN_DISTRIBUTION_REPLICAS // each has every row and some queries
	Shards   Distribution = C.GPUANN_DISTRIBUTION_SHARDS   // each has some rows and every query
)

// NoRerank, in place of a number of candidates, turns re-ranking off.
const NoRerank = C.GPUANN_OFF
