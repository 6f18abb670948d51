package gpuann

// #include <gpuann.h>
import "C"

// Vectors is a matrix, row after row: an [F32], [F16], [BF16], [U8] or [I8]. Any index takes any of
// them. Converting a slice, as in gpuann.F32(values), copies nothing.
type Vectors interface {
	elements() (data []byte, length int, kind C.int32_t)
}

// F32 is [Vectors] in single precision.
type F32 []float32

// F16 is [Vectors] as the bits of IEEE 754 half-precision numbers.
type F16 []uint16

// BF16 is [Vectors] as the bits of bfloat16 numbers, which are the upper halves of float32s.
type BF16 []uint16

// U8 is [Vectors] of unsigned bytes.
type U8 []uint8

// I8 is [Vectors] of signed bytes.
type I8 []int8

func (v F32) elements() ([]byte, int, C.int32_t) {
	return firstByte(v), len(v), C.GPUANN_TYPE_F32
}

func (v F16) elements() ([]byte, int, C.int32_t) {
	return firstByte(v), len(v), C.GPUANN_TYPE_F16
}

func (v BF16) elements() ([]byte, int, C.int32_t) {
	return firstByte(v), len(v), C.GPUANN_TYPE_BF16
}

func (v U8) elements() ([]byte, int, C.int32_t) {
	return firstByte(v), len(v), C.GPUANN_TYPE_U8
}

func (v I8) elements() ([]byte, int, C.int32_t) {
	return firstByte(v), len(v), C.GPUANN_TYPE_I8
}

// rows is a whole number of vectors, as the library takes them.
type rows struct {
	data  []byte // from firstByte
	kind  C.int32_t
	count C.int64_t
}

func (a *arguments) rows(name string, vectors Vectors, dimension int) rows {
	if vectors == nil {
		vectors = F32{}
	}
	data, length, kind := vectors.elements()
	if dimension < 1 || length%dimension != 0 {
		a.fail(invalid("%s has %d elements, which is no multiple of the dimension, %d",
			name, length, dimension))
		return rows{}
	}
	return rows{data, kind, C.int64_t(length / dimension)}
}
