package gpuann

// #include <gpuann.h>
import "C"

// Version returns that of the loaded library, such as "1.1.0".
func Version() string { return C.GoString(C.gpuann_version()) }

// Limits holds the largest sizes that the library takes.
type Limits struct {
	_            struct{}
	MaxDimension int
	MaxLists     int
	MaxDevices   int // in one context
	MaxK         int // of a search, and of its re-ranking depth
	MaxRows      int // of one index on one device
}

// GetLimits returns the limits of the loaded library.
func GetLimits() (Limits, error) {
	c := C.gpuann_limits{struct_size: C.sizeof_gpuann_limits}
	err := new(arguments).query(func(cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_get_limits(&c, cause)
	})
	return newLimits(&c), err
}

func newLimits(c *C.gpuann_limits) Limits {
	return Limits{
		MaxDimension: int(c.max_dimension),
		MaxLists:     int(c.max_lists),
		MaxDevices:   int(c.max_devices),
		MaxK:         int(c.max_k),
		MaxRows:      int(c.max_rows),
	}
}

// GPUInfo describes a GPU.
type GPUInfo struct {
	_                    struct{}
	GPUCount             int // GPUs that this process can see
	ComputeCapability    int // 90 for 9.0
	Multiprocessors      int
	MemoryBytes          uint64
	MemoryBytesPerSecond uint64 // the card's rated bandwidth
	Name                 string
}

// GetGPUInfo describes the CUDA device numbered gpu, or says why it is unavailable.
func GetGPUInfo(gpu int) (GPUInfo, error) {
	var a arguments
	number, c := a.int32("gpu", gpu), C.gpuann_gpu_info{struct_size: C.sizeof_gpuann_gpu_info}
	err := a.query(func(cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_get_gpu_info(number, &c, cause)
	})
	if err != nil {
		return GPUInfo{}, err
	}
	return newGPUInfo(&c), nil
}

func newGPUInfo(c *C.gpuann_gpu_info) GPUInfo {
	return GPUInfo{
		GPUCount:             int(c.gpu_count),
		ComputeCapability:    int(c.compute_capability),
		Multiprocessors:      int(c.multiprocessors),
		MemoryBytes:          uint64(c.memory_bytes),
		MemoryBytesPerSecond: uint64(c.memory_bytes_per_second),
		Name:                 C.GoString(&c.name[0]),
	}
}

// ContextInfo describes the devices of a [Context], and the memory that it and its indexes hold.
type ContextInfo struct {
	_               struct{}
	DeviceCount     int
	GPUCount        int // how many of the devices are GPUs
	Threads         int
	Devices         string // as NewContext takes them, with "auto" resolved
	FallbackReason  string // why "auto" chose the CPU; otherwise empty
	GPUBytes        uint64
	GPUScratchBytes uint64 // the part of GPUBytes that is scratch
	GPUPeakBytes    uint64 // the most that each GPU has held, summed
	HostBytes       uint64 // what counts against HostBudgetBytes now
	HostPeakBytes   uint64
}

func newContextInfo(c *C.gpuann_context_info) ContextInfo {
	return ContextInfo{
		DeviceCount:     int(c.device_count),
		GPUCount:        int(c.gpu_count),
		Threads:         int(c.threads),
		Devices:         C.GoString(&c.devices[0]),
		FallbackReason:  C.GoString(&c.fallback_reason[0]),
		GPUBytes:        uint64(c.gpu_bytes),
		GPUScratchBytes: uint64(c.gpu_scratch_bytes),
		GPUPeakBytes:    uint64(c.gpu_peak_bytes),
		HostBytes:       uint64(c.host_bytes),
		HostPeakBytes:   uint64(c.host_peak_bytes),
	}
}

// IndexInfo is the state of an [Index]. Memory is summed over the devices.
type IndexInfo struct {
	_               struct{}
	Dimension       int
	Rows            int
	Trained         bool // a flat index always is
	Rotated         bool // vectors are rotated before they are encoded
	TrainingDue     bool // it has outgrown exact search or its model, or has drifted: time to (re)train
	MinTrainingRows int
	LongestList     int    // in rows
	CodeBytes       int    // of one row; 0 in a flat index
	VectorBytes     int    // of one stored vector; 0 if it stores none
	GPUModelBytes   uint64 // centroids, codebooks and per-list tables
	GPURowBytes     uint64 // codes, terms, ids and page tables, spare room included
	GPUVectorBytes  uint64 // stored vectors
	HostBytes       uint64 // everything in host memory, the id map included
	IDMapBytes      uint64 // the map between ids and places
	MergedSearches  int64  // answered in one batch with another since it was made or last trained

	// ModelFingerprint is the same for exactly those indexes that can exchange encoded rows.
	ModelFingerprint uint64
	// Drift is about 1 if its rows are like those that it was trained on. From 2 up, training is due.
	Drift float64
}

func newIndexInfo(c *C.gpuann_index_info) IndexInfo {
	return IndexInfo{
		Dimension:       int(c.dimension),
		Rows:            int(c.rows),
		Trained:         c.trained != 0,
		Rotated:         c.rotated != 0,
		TrainingDue:     c.training_due != 0,
		MinTrainingRows: int(c.min_training_rows),
		LongestList:     int(c.longest_list),
		CodeBytes:       int(c.code_bytes),
		VectorBytes:     int(c.vector_bytes),
		GPUModelBytes:   uint64(c.gpu_model_bytes),
		GPURowBytes:     uint64(c.gpu_row_bytes),
		GPUVectorBytes:  uint64(c.gpu_vector_bytes),
		HostBytes:       uint64(c.host_bytes),
		IDMapBytes:      uint64(c.id_map_bytes),
		MergedSearches:  int64(c.merged_searches),

		ModelFingerprint: uint64(c.model_fingerprint),
		Drift:            float64(c.drift),
	}
}

// MemoryEstimate is the memory that an index would take, on the high side.
type MemoryEstimate struct {
	_             struct{}
	GPUBytes      uint64 // of the finished index, on each GPU
	HostBytes     uint64 // of the finished index, if its ids are about consecutive
	TrainingBytes uint64 // on the first device, until training ends
	ScratchBytes  uint64 // the cap on each device, which all indexes share
}

func newMemoryEstimate(c *C.gpuann_memory_estimate) MemoryEstimate {
	return MemoryEstimate{
		GPUBytes:      uint64(c.gpu_bytes),
		HostBytes:     uint64(c.host_bytes),
		TrainingBytes: uint64(c.training_bytes),
		ScratchBytes:  uint64(c.scratch_bytes),
	}
}
