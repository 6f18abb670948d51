package gpuann

// #include "bridge.h"
import "C"

import (
	"bytes"
	"context"
	"io"
	"unsafe"
)

// Format is how an index is saved. Loading recognises each.
type Format int32

const (
	FormatNative Format = C.GPUANN_FORMAT_NATIVE // versioned and checksummed; for every device
	FormatFaiss  Format = C.GPUANN_FORMAT_FAISS  // what Faiss's read_index opens
	FormatModel  Format = C.GPUANN_FORMAT_MODEL  // native, with no rows; loads as an empty index
)

// Save writes the index to w. Changes wait meanwhile. The package's rules for callbacks apply.
func (x *Index) Save(ctx context.Context, w io.Writer, format Format) error {
	var a arguments
	defer a.release()
	index, _ := a.index(x)
	write := inPieces(func(theirs, ours []byte) error {
		copy(ours, theirs)
		written, err := w.Write(ours)
		if err == nil && written < len(ours) {
			return io.ErrShortWrite
		}
		return err
	})
	return a.stream(ctx, write, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.bridge_save(index, C.int32_t(format), call, cause)
	})
}

// SaveFile replaces the file at path atomically and durably.
func (x *Index) SaveFile(ctx context.Context, path string, format Format) error {
	var a arguments
	defer a.release()
	index, _ := a.index(x)
	name := a.string("path", path)
	return a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_save_file(index, C.int32_t(format), name, &call.options, cause)
	})
}

// SaveBytes returns what Save would write.
func (x *Index) SaveBytes(ctx context.Context, format Format) ([]byte, error) {
	var saved bytes.Buffer
	if err := x.Save(ctx, &saved, format); err != nil {
		return nil, err
	}
	return saved.Bytes(), nil
}

// Load reads a saved index of size bytes, which need not be trusted. The options are as for
// [Index.CopyTo]. The package's rules for callbacks apply.
func (c *Context) Load(
	ctx context.Context, r io.Reader, size int64, options *IndexOptions,
) (*Index, error) {
	var a arguments
	defer a.release()
	home, how := a.context(c), a.indexOptions(options)
	if size < 0 {
		a.fail(invalid("size is %d, but must not be negative", size))
	}
	read := inPieces(func(theirs, ours []byte) error {
		_, err := io.ReadFull(r, ours)
		copy(theirs, ours)
		if err == io.EOF {
			return io.ErrUnexpectedEOF
		}
		return err
	})
	var made *C.gpuann_index
	err := a.stream(ctx, read, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.bridge_load(home, C.uint64_t(size), how, &made, call, cause)
	})
	return adoptIndex(made, err)
}

// LoadFile is Load, from the file at path.
func (c *Context) LoadFile(ctx context.Context, path string, options *IndexOptions) (*Index, error) {
	var a arguments
	defer a.release()
	home, name, how := a.context(c), a.string("path", path), a.indexOptions(options)
	var made *C.gpuann_index
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_load_file(home, name, how, &made, &call.options, cause)
	})
	return adoptIndex(made, err)
}

// LoadBytes is Load, from memory.
func (c *Context) LoadBytes(ctx context.Context, data []byte, options *IndexOptions) (*Index, error) {
	var a arguments
	defer a.release()
	home, how, first := a.context(c), a.indexOptions(options), firstByte(data)
	var made *C.gpuann_index
	err := a.run(ctx, func(call *C.bridge_call, cause *C.gpuann_error) C.gpuann_status {
		return C.gpuann_index_load_memory(home, unsafe.Pointer(&first[0]), C.uint64_t(len(data)),
			how, &made, &call.options, cause)
	})
	return adoptIndex(made, err)
}

// inPieces moves the library's bytes through a buffer of Go's, so that a reader or writer that
// keeps its argument cannot reach memory that the library has freed.
func inPieces(move func(theirs, ours []byte) error) transfer {
	ours := make([]byte, 128<<10)
	return func(theirs []byte) error {
		for len(theirs) > 0 {
			size := len(ours)
			if size > len(theirs) {
				size = len(theirs)
			}
			if err := move(theirs[:size], ours[:size]); err != nil {
				return streamError{err}
			}
			theirs = theirs[size:]
		}
		return nil
	}
}
