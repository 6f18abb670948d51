// Package gpuann searches vectors on NVIDIA GPUs and on the CPU. It wraps the C library of the same
// name, which cgo finds through pkg-config.
//
// A [Context] holds devices and makes indexes and filters. An [Index] takes [Vectors] and finds
// the nearest rows of queries. In options, a zero field or a nil pointer means the default.
//
// # Errors and cancellation
//
// A call that fails changes nothing. Test its error with [errors.Is]. A call ends within about
// 100 ms of its [context.Context] being done, unless it finishes first, and returns that context's
// error.
//
// # Concurrency and closing
//
// Every method is safe for concurrent use, Close included. Close does not wait: calls under way
// finish, the last of them frees the object, and later ones give [ErrClosed]. Objects may be closed
// in any order, and more than once. One that becomes unreachable is freed in the end, but the
// garbage collector cannot see how much memory it holds, so do not rely on that.
//
// # Callbacks
//
// Progress functions, readers and writers run on the caller's goroutine, in the middle of a call.
// If one panics or calls [runtime.Goexit], the call ends cleanly. The call may be holding its index
// and its devices, so a callback that waits for another call on those can deadlock.
package gpuann
