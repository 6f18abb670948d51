/* gpuann: vector search on NVIDIA GPUs and on the CPU. This header is the whole contract.
 *
 * Each function's comment ends with its Memory, Threads and Errors, which add to these rules.
 *
 * Memory     The caller owns every buffer, string and struct, and the library keeps no pointer to
 *            one after the call. They are in host memory, except that those listed after "GPU or
 *            host" may be in GPU memory if the context has a GPU: the library finds out which.
 *            Matrices are dense, row after row, and aligned to their `type`, a GPUANN_TYPE_*. Calls
 *            block until their outputs are complete. The caller destroys each handle that it is
 *            given, in any order: a handle keeps alive what it was made from.
 * Threads    Any thread may call any function. Calls that read an index run side by side. Those
 *            that change it take turns, and every other call sees a change whole or not at all.
 *            Callbacks run on the calling thread, and must neither jump out of the library nor
 *            call it, gpuann_cancel aside. No call is a cancellation point: pthread_cancel takes
 *            effect after it.
 * Errors     A function returns GPUANN_OK or another status, and on failure writes the cause to
 *            `error`, which may be NULL. A failed call changes no index and leaves nothing to free:
 *            a handle that it should have made is NULL, and its other outputs are unspecified.
 *            The common errors, which any function that returns a status may give, are:
 *              GPUANN_INVALID_ARGUMENT  for a NULL that is not said to be allowed (an empty buffer
 *                                       may be NULL), a value out of range, or a bad vector
 *              GPUANN_OUT_OF_MEMORY, GPUANN_INTERNAL
 *              GPUANN_CANCELLED         if it takes call options
 *              GPUANN_DEVICE_LOST       if it uses a GPU
 *              GPUANN_UNAVAILABLE       for a handle inherited over fork(), or if a GPU turns out
 *                                       to lack what the call needs
 *
 * Structs    Zero the struct, also one that the library fills, set `struct_size` to its size, then
 *            set what you need. Zero means the default, and a NULL `options` or `call` means all
 *            defaults.
 * Results    Each query gets k slots, best first, ties to the lower id. k is 1 to the `max_k` of
 *            gpuann_limits. Spare slots hold id -1 and the metric's worst value, an infinity.
 * Bad rows   A vector is bad if a component is not finite, if its squared length overflows
 *            float, or if it is zero under cosine. A bad query gets no hits and does not disturb
 *            the others. Any other bad vector fails the call, and the message names its row.
 * Processes  After fork(), new CPU contexts work, and so does the GPU unless the parent had used
 *            it. Inherited handles do not, and destroying one does nothing. The host must not
 *            reset a GPU, by cudaDeviceReset or otherwise, while a context that has it, or any
 *            handle made from that context, lives.
 * Versions   A later release only adds: functions, constants, and fields at the end of a sized
 *            struct or in place of `reserved`. So expect statuses and index kinds that are not
 *            listed here. A struct from a newer header is accepted if the fields that the library
 *            does not know are zero. Messages may be reworded, and defaults that depend on the
 *            data or the machine may be retuned. What is not marked "Since" is in release 1.0.
 */
#ifndef GPUANN_H
#define GPUANN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUANN_VERSION "1.1.0"
#define GPUANN_API_VERSION 2 /* grows with each release that adds a function */

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef int32_t gpuann_status;
#define GPUANN_OK 0
#define GPUANN_INVALID_ARGUMENT 1
#define GPUANN_OUT_OF_MEMORY 2 /* an allocation failed, or would have passed a budget */
#define GPUANN_CANCELLED 3     /* a callback or a cancel token asked to stop */
#define GPUANN_CORRUPT_DATA 4  /* a saved index or an encoded row is damaged, or is not one */
#define GPUANN_IO_ERROR 5
#define GPUANN_UNAVAILABLE 6      /* this machine, process or build cannot do it */
#define GPUANN_DEVICE_LOST 7      /* the GPU failed for good; destroying handles and the CPU work */
#define GPUANN_BUFFER_TOO_SMALL 8 /* the output does not fit; the call says how large it is */
#define GPUANN_INTERNAL 9         /* a fault in the library */

typedef struct gpuann_error {
  char message[512]; /* one line, NUL-terminated; empty after success */
} gpuann_error;

/* ---- Constants shared by several calls ------------------------------------------------------- */

/* Element types of vectors and queries. */
#define GPUANN_TYPE_F32 1
#define GPUANN_TYPE_F16 2
#define GPUANN_TYPE_BF16 3
#define GPUANN_TYPE_U8 4
#define GPUANN_TYPE_I8 5

#define GPUANN_METRIC_L2 1            /* squared distance, ascending, never negative */
#define GPUANN_METRIC_INNER_PRODUCT 2 /* the product, descending */
#define GPUANN_METRIC_COSINE 3        /* 1 - cos, ascending */

/* Values of a switch, for which 0 is "default". */
#define GPUANN_ON 1
#define GPUANN_OFF (-1)

/* ---- The library ----------------------------------------------------------------------------- */

typedef struct gpuann_limits {
  uint32_t struct_size;
  int32_t max_dimension;
  int32_t max_lists;
  int32_t max_devices; /* in one context */
  int64_t max_k;       /* of a search, and of its re-ranking depth */
  int64_t max_rows;    /* of one index on one device; half as many with `second_list` on */
} gpuann_limits;

typedef struct gpuann_gpu_info {
  uint32_t struct_size;
  int32_t gpu_count;          /* GPUs that this process can see */
  int32_t compute_capability; /* 90 for 9.0 */
  int32_t multiprocessors;
  uint64_t memory_bytes;
  uint64_t memory_bytes_per_second; /* the card's rated bandwidth */
  char name[256];
} gpuann_gpu_info;

/* The loaded library's GPUANN_VERSION.
 * Memory   The string is static.
 * Threads  No restriction.
 * Errors   None. */
const char* gpuann_version(void);

/* A name for any status, such as "out of memory".
 * Memory   The string is static.
 * Threads  No restriction.
 * Errors   None. */
const char* gpuann_status_name(gpuann_status status);

/* Gives the largest sizes that the library takes, which are the same on every device.
 * Memory   Fills `limits`.
 * Threads  No restriction.
 * Errors   The common ones. */
gpuann_status gpuann_get_limits(gpuann_limits* limits, gpuann_error* error);

/* Describes the CUDA device numbered `gpu`. This loads the driver.
 * Memory   Fills `info`.
 * Threads  No restriction.
 * Errors   GPUANN_UNAVAILABLE: there is no such GPU, no driver, or no CUDA in this build. */
gpuann_status gpuann_get_gpu_info(int32_t gpu, gpuann_gpu_info* info, gpuann_error* error);

/* ---- Options of one call --------------------------------------------------------------------- */

/* Stages of GPU work. */
#define GPUANN_STAGE_TRANSFER 0 /* copying, converting and checking input; copying output */
#define GPUANN_STAGE_COARSE 1   /* choosing lists */
#define GPUANN_STAGE_BOUND 2    /* planning a scan and bounding its scores */
#define GPUANN_STAGE_SCAN 3
#define GPUANN_STAGE_SELECT 4
#define GPUANN_STAGE_RERANK 5
#define GPUANN_STAGE_TRAIN 6
#define GPUANN_STAGE_ENCODE 7 /* encoding and storing rows */

typedef struct gpuann_timings {
  uint32_t struct_size;
  uint32_t reserved;
  double wall_seconds;    /* the whole call, on a monotonic clock */
  double gpu_seconds[16]; /* by GPUANN_STAGE_*, from CUDA events, summed over the GPUs */
} gpuann_timings;

/* Since 1.1. What the searches of one call did, summed over their queries, rounds and devices. */
typedef struct gpuann_search_report {
  uint32_t struct_size;
  uint32_t reserved;
  int64_t probes;        /* lists whose codes were scanned */
  int64_t rows_scanned;  /* codes, and the stored vectors of exact scans */
  int64_t rows_reranked; /* candidates that were scored again from their stored vectors */
  int64_t exact_scans;   /* queries that met every stored vector that they may find */
} gpuann_search_report;

/* Reports that `done` of `total` units of `task` are finished. `task` is a static string fit to
 * show to people. Return 0 to go on; anything else ends the call with GPUANN_CANCELLED. */
typedef int32_t (*gpuann_progress_fn)(void* user, const char* task, int64_t done, int64_t total);

/* The caller owns it, and zeroes it while no call is using it. Calls may share one. */
typedef struct gpuann_cancel_token {
  int32_t triggered;
} gpuann_cancel_token;

/* Ends the calls that have `token`, now or later, with GPUANN_CANCELLED within about 100 ms, unless
 * they finish first. It accepts NULL.
 * Memory   Writes to `token`.
 * Threads  No restriction; it is safe in a signal handler too.
 * Errors   None. */
void gpuann_cancel(gpuann_cancel_token* token);

typedef struct gpuann_call_options {
  uint32_t struct_size;
  uint32_t reserved;
  /* A cudaStream_t, which the CPU ignores. The call waits for the work now queued on it before it
   * touches a buffer, queues nothing on it, and blocks all the same. A stream that is being
   * captured into a graph gives GPUANN_INVALID_ARGUMENT. NULL stands for CUDA's legacy default
   * stream if any buffer is in GPU memory, and else for none. Default streams are those of the
   * GPU's primary context, and with several GPUs cudaStreamPerThread is the first one's. */
  void* stream;
  gpuann_progress_fn progress;
  void* progress_user;
  gpuann_timings* timings; /* filled on success; NULL keeps the timers off */
  const gpuann_cancel_token* cancel;
  gpuann_search_report* report; /* since 1.1; filled on success, and may be NULL */
} gpuann_call_options;

/* ---- Contexts -------------------------------------------------------------------------------- */

/* Devices, threads and scratch memory, shared by any number of indexes. */
typedef struct gpuann_context gpuann_context;

typedef struct gpuann_context_options {
  uint32_t struct_size;
  /* Most threads that work on one call, the caller's included; 1 starts none. Default: the
   * processors that the process may use. */
  int32_t threads;
  /* Cap on each device's scratch memory, which is taken on need; at least 16 MiB. Larger batches
   * are cut to fit. Default: 2 GiB on a GPU, at most an eighth of the card; 256 MiB on the CPU. */
  uint64_t scratch_bytes;
  /* Most memory that the context and all that is made from it may hold, on each GPU and on the
   * host. A call that needs more gives GPUANN_OUT_OF_MEMORY. The scratch cap shrinks to fit, and is
   * kept free for searches; on the CPU each concurrent call has a scratch of its own. CUDA's own
   * memory and a call's temporary buffers on the host are not counted. Default: no limit. */
  uint64_t gpu_budget_bytes;
  uint64_t host_budget_bytes;
} gpuann_context_options;

typedef struct gpuann_context_info {
  uint32_t struct_size;
  int32_t device_count;
  int32_t gpu_count; /* how many of the devices are GPUs */
  int32_t threads;
  char devices[256];          /* as gpuann_context_create takes them, with "auto" resolved */
  char fallback_reason[512];  /* why "auto" chose the CPU; otherwise empty */
  uint64_t gpu_bytes;         /* GPU memory held now by the context and its indexes */
  uint64_t gpu_scratch_bytes; /* the part of it that is scratch */
  uint64_t gpu_peak_bytes;    /* the most that each GPU has held, summed */
  uint64_t host_bytes;        /* what counts against `host_budget_bytes` now */
  uint64_t host_peak_bytes;
} gpuann_context_info;

/* Creates a context. `devices` is one of these, or several joined by commas (all GPUs or all CPUs;
 * see `distribution` in gpuann_index_options):
 *   "auto" or NULL   the first GPU if it is usable, else the CPU; stands alone
 *   "cpu"            the CPU, with SIMD and threads
 *   "cpu:reference"  the plain, slow implementation that every other is tested against
 *   "cuda", "cuda:N" CUDA device 0, or N
 * Memory   The caller destroys `*context`.
 * Threads  No restriction.
 * Errors   GPUANN_UNAVAILABLE: a GPU was named and cannot be used. */
gpuann_status gpuann_context_create(const char* devices, const gpuann_context_options* options,
                                    gpuann_context** context, gpuann_error* error);

/* Accepts NULL. The context's indexes and filters stay usable, and the last of them frees it.
 * Memory   Takes the context from the caller.
 * Threads  No other call may be using the context.
 * Errors   None. */
void gpuann_context_destroy(gpuann_context* context);

/* Describes the context's devices, and the memory that it holds.
 * Memory   Fills `info`.
 * Threads  No restriction.
 * Errors   The common ones. */
gpuann_status gpuann_context_get_info(const gpuann_context* context, gpuann_context_info* info,
                                      gpuann_error* error);

/* ---- Indexes --------------------------------------------------------------------------------- */

typedef struct gpuann_index gpuann_index;

#define GPUANN_KIND_IVF_PQ 1 /* compressed and approximate; needs training */
#define GPUANN_KIND_FLAT 2   /* exact */
/* Since 1.1. As IVF-PQ, with scalar codes (RaBitQ), which are faster to scan. */
#define GPUANN_KIND_IVF_SCALAR 3
/* Since 1.1. Stores the vectors unless `refine` is off. Each training chooses the scalar code,
 * `lists` and `second_list` that are fastest for them, but keeps those that you have named. */
#define GPUANN_KIND_AUTO 4

#define GPUANN_IDS_DEVICE_64 1
#define GPUANN_IDS_DEVICE_32 2 /* refuses ids from 2^32 up, on every device */
#define GPUANN_IDS_HOST 3      /* saves GPU memory, and costs speed */

#define GPUANN_VECTORS_DEVICE 1
#define GPUANN_VECTORS_HOST 2 /* saves GPU memory; re-ranking reads them over the bus */

#define GPUANN_DISTRIBUTION_REPLICAS 1 /* each device holds every row and takes some queries */
#define GPUANN_DISTRIBUTION_SHARDS 2   /* each device holds some rows and takes every query */

/* An index ignores the fields that its kind has no use for, here and in gpuann_search_options. */
typedef struct gpuann_index_options {
  uint32_t struct_size;

  /* What the index is. These are fixed for its life, but see gpuann_index_retrain. */
  int32_t kind;          /* GPUANN_KIND_*; default IVF-PQ */
  int32_t metric;        /* GPUANN_METRIC_*; default L2 */
  int32_t lists;         /* default: about the square root of the rows, chosen by training */
  int32_t subquantizers; /* 1 to the dimension; default: one for every 2 to 8 components */
  int32_t bits;          /* of each sub-quantizer, 4 to 8, default 8; or see `components` */
  int32_t refine;        /* a switch: store the vectors and re-rank from them; default by kind */
  /* What vectors are rounded to when stored: GPUANN_TYPE_F32, the default; _F16; or since 1.1 _I8,
   * which is a byte for each component and a scale for each vector. */
  int32_t vector_type;

  /* How it is held and searched. These are saved, and loading or copying may change them. */
  int32_t probes;            /* for searches that give neither probes nor recall; see `recall` */
  int32_t rerank;            /* for searches that give none; 0 stays 0 */
  int32_t scoring_type;      /* GPUANN_TYPE_F16, the default, allows tensor cores; or _F32 */
  int32_t precomputed_terms; /* a switch: 4 bytes a row that speed up small batches; usually on */
  int32_t id_storage;        /* GPUANN_IDS_*; default 64 bits on the device */
  int32_t vector_storage;    /* GPUANN_VECTORS_*; default on the device */
  int32_t distribution;      /* GPUANN_DISTRIBUTION_*, over several devices; default replicas */

  /* For training. These are saved too, and a change takes effect when it is next trained. */
  /* A switch: learn a rotation (OPQ) after which vectors are encoded more closely. It costs each
   * row and query a product with a dimension x dimension matrix. It stays 0 for the default, which
   * rotates where that pays; see `rotated` in gpuann_index_info. */
  int32_t rotation;
  int64_t expected_rows; /* sizes the default `lists`; default: the rows given to training */
  uint64_t seed;

  /* Since 1.1. For searches that give neither probes nor recall, as in gpuann_search_options. It is
   * saved, and loading or copying may change it. Default: 0.95, or 0 if `probes` is given. While it
   * is not 0, gpuann_index_get_info shows `probes` that suit the `lists`, for a Faiss file. Given
   * back beside `recall`, those are ignored; any other `probes` are used in its place. */
  double recall;

  /* Since 1.1, and fixed as `lists` is. */
  /* Principal components that a scalar code keeps, 1 to the dimension, each in 1 to 8 `bits`. By
   * default each training chooses both, as small as rows that it holds out show to be enough. */
  int32_t components;
  /* A switch: keep each row in a second list too. That doubles its code, but not its stored vector,
   * and searches need far fewer probes. Default: off, except that GPUANN_KIND_AUTO chooses. */
  int32_t second_list;

  /* Since 1.1, and fixed for life. The int64 attributes that each row has, for predicates to test:
   * 0 to GPUANN_MAX_ATTRIBUTES. Make attribute 0 what divides the rows, such as a tenant. */
  int32_t attributes;
  uint32_t reserved;
} gpuann_index_options;

typedef struct gpuann_index_info {
  uint32_t struct_size;
  int32_t dimension;
  int32_t code_bytes;   /* of one row; 0 for a flat index, or until training chooses it */
  int32_t vector_bytes; /* of one stored vector; 0 if the index stores none */
  int64_t rows;
  int64_t longest_list; /* in rows */

  int32_t trained;      /* 1 once it has a model; a flat index always does */
  int32_t rotated;      /* 1 if vectors are rotated before they are encoded */
  int32_t training_due; /* 1 if it has outgrown exact search or its model, or see `drift` */
  uint32_t reserved;
  int64_t min_training_rows; /* `lists`, and in IVF-PQ at least 2^bits; 0 for a flat index */

  /* Memory held, summed over the devices. */
  uint64_t gpu_model_bytes;  /* centroids, codebooks and per-list tables */
  uint64_t gpu_row_bytes;    /* codes, terms, ids, attributes and page tables, with spare room */
  uint64_t gpu_vector_bytes; /* stored vectors */
  uint64_t host_bytes;       /* everything in host memory, the id map included */
  uint64_t id_map_bytes;     /* the map between ids and places */

  /* Searches that were answered in one batch with another, since this handle was made or last
   * trained; see gpuann_index_search. Always 0 on the CPU. */
  int64_t merged_searches;

  /* Since 1.1. A hash of the model, never 0, which a flat or untrained index has too: encoded rows
   * suit exactly the indexes that have the fingerprint of the one that encoded them. Training
   * changes it. The device, the release, saving, loading and a copy that keeps `refine` do not. */
  uint64_t model_fingerprint;

  /* Since 1.1. How unlike the rows that it was trained on its rows are: about 1 if they are alike,
   * and 2 or more if it needs training. How that is measured may be retuned. It does not grow with
   * the rows, so a host can judge a model by adding a random 1,000 of them to an empty copy. */
  double drift;
} gpuann_index_info;

typedef struct gpuann_memory_estimate {
  uint32_t struct_size;
  uint32_t reserved;
  uint64_t gpu_bytes;      /* of the finished index, on each GPU */
  uint64_t host_bytes;     /* of the finished index, if its ids are about consecutive */
  uint64_t training_bytes; /* on the first device, until training ends */
  uint64_t scratch_bytes;  /* the cap on each device, which all indexes share */
} gpuann_memory_estimate;

/* Creates an empty index of vectors with `dimension` components.
 * Memory   The caller destroys `*index`.
 * Threads  No restriction.
 * Errors   The common ones. */
gpuann_status gpuann_index_create(const gpuann_context* context, int32_t dimension,
                                  const gpuann_index_options* options, gpuann_index** index,
                                  gpuann_error* error);

/* Accepts NULL. The index's cursors stay usable, and the last of them frees it.
 * Memory   Takes the index from the caller.
 * Threads  No other call may be using the index.
 * Errors   None. */
void gpuann_index_destroy(gpuann_index* index);

/* Describes the index. The options come with their defaults resolved; those that training chooses
 * are 0 until then. gpuann_index_create takes them too, and then counts each as named.
 * Memory   Fills `info` and `options`, either of which may be NULL.
 * Threads  Reads the index.
 * Errors   The common ones. */
gpuann_status gpuann_index_get_info(const gpuann_index* index, gpuann_index_info* info,
                                    gpuann_index_options* options, gpuann_error* error);

/* Makes an independent copy in `context`: this is how an index moves between the CPU and GPUs.
 * Non-zero fields of `options` replace the index's. Since 1.1 they may turn `refine` off in a
 * trained index: the copy then takes the same codes, but has no vectors and another fingerprint.
 * Memory   The caller destroys `*copy`.
 * Threads  Reads the index. Searches go on meanwhile, and changes wait.
 * Errors   GPUANN_INVALID_ARGUMENT: `options` would change a field that is fixed for life. */
gpuann_status gpuann_index_copy(const gpuann_index* index, const gpuann_context* context,
                                const gpuann_index_options* options, gpuann_index** copy,
                                const gpuann_call_options* call, gpuann_error* error);

/* Estimates, on the high side, the memory of an index in `context` that is trained on `rows` rows
 * and holds them. It allocates none of it.
 * Memory   Fills `estimate`.
 * Threads  No restriction.
 * Errors   The common ones. */
gpuann_status gpuann_estimate_memory(const gpuann_context* context, int32_t dimension,
                                     const gpuann_index_options* options, int64_t rows,
                                     gpuann_memory_estimate* estimate, gpuann_error* error);

/* ---- Training -------------------------------------------------------------------------------- */

/* Learns the lists and codebooks from `count` vectors. Pass all that you have: every row is
 * checked, and a random sample is used. No row is added. On a flat index this only checks the rows.
 * Memory   GPU or host: `vectors`.
 * Threads  Changes the index. Searches go on meanwhile.
 * Errors   GPUANN_INVALID_ARGUMENT: `count` is below `min_training_rows` or more than the index can
 *          hold; or the index has rows, for which see gpuann_index_retrain. */
gpuann_status gpuann_index_train(gpuann_index* index, const void* vectors, int32_t type,
                                 int64_t count, const gpuann_call_options* call,
                                 gpuann_error* error);

/* Trains an index that has `refine` on from its own rows, and encodes them anew. `lists`, `probes`
 * and `expected_rows` are chosen for the present rows unless `options` gives them; a first training
 * keeps the `lists` and `probes` given at creation. Since 1.1, `options` may also change
 * `second_list`, a scalar code's `components` and `bits`, or the `kind` to any but flat, which
 * chooses its code afresh; and GPUANN_KIND_AUTO keeps any `lists` that it was ever given. Otherwise
 * they are as for gpuann_index_copy. On a flat index this does nothing.
 * Memory   The index is held twice until the call ends.
 * Threads  Changes the index. Searches go on meanwhile.
 * Errors   GPUANN_INVALID_ARGUMENT: `refine` is off, or there are fewer than `min_training_rows`.
 *          GPUANN_UNAVAILABLE: it stores vectors that a transform from a Faiss file has changed. */
gpuann_status gpuann_index_retrain(gpuann_index* index, const gpuann_index_options* options,
                                   const gpuann_call_options* call, gpuann_error* error);

/* For a host that keeps only counts. Works out the `training_due` of an index of `rows` rows for
 * which gpuann_index_get_info gave `dimension`, `options` and `trained`. It cannot see `drift`.
 * Memory   Sets `*due` to 0 or 1.
 * Threads  No restriction.
 * Errors   The common ones. */
gpuann_status gpuann_is_training_due(int32_t dimension, const gpuann_index_options* options,
                                     int32_t trained, int64_t rows, int32_t* due,
                                     gpuann_error* error);

/* ---- Changing and reading rows --------------------------------------------------------------- */

/* Adds `count` vectors: all of them, or none. `ids` holds one non-negative id for each. With `ids`
 * NULL the rows are numbered on from the largest id that this handle has held, or from 0. An index
 * with `refine` on takes rows before it is trained, and is exact until then.
 * Memory   GPU or host: `vectors`, `ids`.
 * Threads  Changes the index. Searches go on between its pieces.
 * Errors   GPUANN_INVALID_ARGUMENT: an id is repeated or is in the index already, or the index has
 *          yet to be trained, and has `refine` off. */
gpuann_status gpuann_index_add(gpuann_index* index, const void* vectors, int32_t type,
                               int64_t count, const int64_t* ids, const gpuann_call_options* call,
                               gpuann_error* error);

/* As gpuann_index_add, but a row replaces any that has its id, and of rows in one call with the
 * same id the last stays. `ids` may not be NULL. Sets `*replaced`, unless that is NULL, to `count`
 * less the rows by which the index grew.
 * Memory   GPU or host: `vectors`, `ids`. The old rows are held until the call ends.
 * Threads  Changes the index. Searches go on between its pieces.
 * Errors   GPUANN_INVALID_ARGUMENT: the index has yet to be trained, and has `refine` off. */
gpuann_status gpuann_index_upsert(gpuann_index* index, const void* vectors, int32_t type,
                                  int64_t count, const int64_t* ids, int64_t* replaced,
                                  const gpuann_call_options* call, gpuann_error* error);

/* Removes the rows with these `count` ids, and frees their space for reuse. Sets `*removed`, unless
 * that is NULL, to how many went.
 * Memory   GPU or host: `ids`.
 * Threads  Changes the index.
 * Errors   The common ones. An id that is absent, negative or repeated is no error. */
gpuann_status gpuann_index_remove(gpuann_index* index, const int64_t* ids, int64_t count,
                                  int64_t* removed, const gpuann_call_options* call,
                                  gpuann_error* error);

/* Writes the vectors with these `count` ids to `vectors`, count x dimension: as they are stored, or
 * else decoded from their codes. Under cosine they were normalised. `found`, unless it is NULL,
 * gets 1 for each id, or 0 if it is absent, and its vector is then zero.
 * Memory   GPU or host: `ids`, `vectors`, `found`.
 * Threads  Reads the index.
 * Errors   GPUANN_INVALID_ARGUMENT: an id is absent and `found` is NULL. GPUANN_UNAVAILABLE: a
 *          Faiss file brought a transform that is no rotation. */
gpuann_status gpuann_index_read(const gpuann_index* index, const int64_t* ids, int64_t count,
                                float* vectors, uint8_t* found, const gpuann_call_options* call,
                                gpuann_error* error);

/* ---- Encoded rows, for hosts with their own log ---------------------------------------------- */

/* Encodes `count` vectors as adding them would, and adds nothing. Each row gets one element of
 * `lists`, `code_bytes` of `codes` and `vector_bytes` of `stored`; any of them may be NULL. Before
 * training, as in a flat index, a row is in list 0 and has no code. The bytes suit every device and
 * every later release, but only indexes with the same model, which GPUANN_FORMAT_MODEL carries and
 * training replaces. Log its `model_fingerprint` too, for gpuann_index_add_encoded_checked.
 * Memory   GPU or host: `vectors`.
 * Threads  Reads the index.
 * Errors   GPUANN_INVALID_ARGUMENT: the index has yet to be trained, and has `refine` off. */
gpuann_status gpuann_index_encode(const gpuann_index* index, const void* vectors, int32_t type,
                                  int64_t count, uint32_t* lists, uint8_t* codes, uint8_t* stored,
                                  const gpuann_call_options* call, gpuann_error* error);

/* Adds what gpuann_index_encode gave, as gpuann_index_add does, or as gpuann_index_upsert does if
 * the switch `replace` is on. The rows need not be trusted.
 * Memory   GPU or host: `ids`.
 * Threads  Changes the index. Searches go on between its pieces.
 * Errors   Those of gpuann_index_add. GPUANN_CORRUPT_DATA: no vector could have given one of the
 *          rows. */
gpuann_status gpuann_index_add_encoded(gpuann_index* index, const uint32_t* lists,
                                       const uint8_t* codes, const uint8_t* stored, int64_t count,
                                       const int64_t* ids, int32_t replace,
                                       const gpuann_call_options* call, gpuann_error* error);

/* Since 1.1. As gpuann_index_add_encoded, but reads no row unless the index has this
 * `model_fingerprint`. `values`, unless it is NULL, and `nulls` are the rows' attributes, as below;
 * they are no part of what gpuann_index_encode gives. `replaced` is as for gpuann_index_upsert.
 * Memory   GPU or host: `ids`, `values`, `nulls`.
 * Threads  Changes the index. Searches go on between its pieces.
 * Errors   Those of gpuann_index_add_encoded and, with `values`, gpuann_index_add_with_attributes.
 *          GPUANN_INVALID_ARGUMENT: the index has another model. */
gpuann_status gpuann_index_add_encoded_checked(gpuann_index* index, uint64_t model_fingerprint,
                                               const uint32_t* lists, const uint8_t* codes,
                                               const uint8_t* stored, int64_t count,
                                               const int64_t* ids, const int64_t* values,
                                               const uint8_t* nulls, int32_t replace,
                                               int64_t* replaced, const gpuann_call_options* call,
                                               gpuann_error* error);

/* ---- Attributes (since 1.1) ------------------------------------------------------------------ */

/* In these calls `values` is count x the index's `attributes`, and any int64_t is a value. `nulls`
 * has (attributes + 7) / 8 bytes for each row. Bit a % 8 of byte a / 8 says that attribute a is
 * null; its value is then ignored, and reads as 0. `nulls` may be NULL if there are none. A row
 * that comes with no `values` keeps those of the row that it replaces, or else has only nulls. */
#define GPUANN_MAX_ATTRIBUTES 8
#define GPUANN_ALL_ATTRIBUTES 0xffffffffU /* for `which` */

/* As gpuann_index_add, or as gpuann_index_upsert if the switch `replace` is on, for rows that have
 * these attributes. `replaced` is as for gpuann_index_upsert.
 * Memory   GPU or host: `vectors`, `ids`, `values`, `nulls`.
 * Threads  Changes the index. Searches go on between its pieces.
 * Errors   Those of gpuann_index_add. GPUANN_INVALID_ARGUMENT: the index has no attributes, or
 *          `nulls` has a bit for one that it lacks. */
gpuann_status gpuann_index_add_with_attributes(gpuann_index* index, const void* vectors,
                                               int32_t type, int64_t count, const int64_t* ids,
                                               const int64_t* values, const uint8_t* nulls,
                                               int32_t replace, int64_t* replaced,
                                               const gpuann_call_options* call,
                                               gpuann_error* error);

/* Changes the attributes of the rows with these `count` ids, and leaves their vectors. Attribute a
 * is changed if bit a of `which` is set, or that is GPUANN_ALL_ATTRIBUTES; `values` has room for
 * all either way. Of repeated ids the last counts. `found`, unless it is NULL, gets 1 for each id,
 * or 0 if it is absent.
 * Memory   GPU or host: `ids`, `values`, `nulls`, `found`.
 * Threads  Changes the index.
 * Errors   GPUANN_INVALID_ARGUMENT: an id is absent and `found` is NULL; the index has no
 *          attributes, or `nulls` or `which` has a bit for one that it lacks. */
gpuann_status gpuann_index_set_attributes(gpuann_index* index, const int64_t* ids, int64_t count,
                                          const int64_t* values, const uint8_t* nulls,
                                          uint32_t which, uint8_t* found,
                                          const gpuann_call_options* call, gpuann_error* error);

/* Writes the attributes of the rows with these `count` ids to `values` and, unless it is NULL, to
 * `nulls`. `found`, unless it is NULL, gets 1 for each id, or 0 if it is absent, and its attributes
 * are then null.
 * Memory   GPU or host: `ids`, `values`, `nulls`, `found`.
 * Threads  Reads the index.
 * Errors   GPUANN_INVALID_ARGUMENT: an id is absent and `found` is NULL, or the index has no
 *          attributes. */
gpuann_status gpuann_index_read_attributes(const gpuann_index* index, const int64_t* ids,
                                           int64_t count, int64_t* values, uint8_t* nulls,
                                           uint8_t* found, const gpuann_call_options* call,
                                           gpuann_error* error);

/* ---- Predicates (since 1.1) ------------------------------------------------------------------ */

/* How a condition compares an attribute with its `value`. As in SQL, a null attribute meets no
 * condition but GPUANN_COMPARE_IS_NULL. A range is two conditions. */
#define GPUANN_COMPARE_EQUAL 1
#define GPUANN_COMPARE_NOT_EQUAL 2
#define GPUANN_COMPARE_LESS 3
#define GPUANN_COMPARE_LESS_OR_EQUAL 4
#define GPUANN_COMPARE_GREATER 5
#define GPUANN_COMPARE_GREATER_OR_EQUAL 6
/* For these two, `value` is the size of a set; see `members` in gpuann_predicates_create. */
#define GPUANN_COMPARE_IN 7
#define GPUANN_COMPARE_NOT_IN 8
/* For these two, `value` is 0. */
#define GPUANN_COMPARE_IS_NULL 9
#define GPUANN_COMPARE_IS_NOT_NULL 10

/* An element of an array, so it has no `struct_size` and will not grow. */
typedef struct gpuann_condition {
  int32_t attribute;  /* its number, from 0 */
  int32_t comparison; /* GPUANN_COMPARE_* */
  int64_t value;
} gpuann_condition;

/* One predicate, or one for each query of a search. A row passes a predicate if it meets all of its
 * conditions, which may be none. They never change, serve any indexes of any contexts, and are
 * cheap enough to make for a single search. */
typedef struct gpuann_predicates gpuann_predicates;

/* Makes `count` predicates. Predicate i has the `conditions` from offsets[i] to before
 * offsets[i + 1]; the count + 1 `offsets` go from 0 to `condition_count`. With `offsets` NULL each
 * has an equal share of them. The sets of GPUANN_COMPARE_IN and _NOT_IN lie end to end in
 * `members`, in the order of their conditions; a set may be in any order, have repeats, or be
 * empty. `count`, `condition_count` and `member_count` are each at most 2^24.
 * Memory   The three arrays are copied. The caller destroys `*predicates`.
 * Threads  No restriction. Any number of searches may use the predicates at once.
 * Errors   GPUANN_INVALID_ARGUMENT: a condition is malformed, and the message names it; or the
 *          conditions or the members are not all used exactly once. */
gpuann_status gpuann_predicates_create(const gpuann_context* context, int64_t count,
                                       const gpuann_condition* conditions, int64_t condition_count,
                                       const int64_t* offsets, const int64_t* members,
                                       int64_t member_count, gpuann_predicates** predicates,
                                       const gpuann_call_options* call, gpuann_error* error);

/* Accepts NULL. Cursors that have the predicates stay usable.
 * Memory   Takes the predicates from the caller.
 * Threads  No other call may be using the predicates.
 * Errors   None. */
void gpuann_predicates_destroy(gpuann_predicates* predicates);

/* ---- Filters --------------------------------------------------------------------------------- */

/* The ids that a search may find. It never changes, and serves any indexes of any contexts. */
typedef struct gpuann_filter gpuann_filter;

/* `data` is `count` int64_t ids, non-negative and ascending; repeats are allowed. */
#define GPUANN_FILTER_ALLOW_IDS 1
#define GPUANN_FILTER_DENY_IDS 2
/* `data` is `count` bits: id i is bit i % 8 of byte i / 8. Ids from `count` up count as 0. */
#define GPUANN_FILTER_ALLOW_BITS 3
#define GPUANN_FILTER_DENY_BITS 4

/* Copies `data` into a filter of a GPUANN_FILTER_* kind. Its first use on an index prepares it
 * for that index; it keeps the result, in that index's context, and brings it up to date after a
 * change at about the cost of the rows that changed.
 * Memory   GPU or host: `data`. The caller destroys `*filter`.
 * Threads  No restriction. Any number of searches may use the filter at once.
 * Errors   GPUANN_INVALID_ARGUMENT: the ids are not ascending, or one is negative. */
gpuann_status gpuann_filter_create(const gpuann_context* context, int32_t kind, const void* data,
                                   int64_t count, gpuann_filter** filter,
                                   const gpuann_call_options* call, gpuann_error* error);

/* Accepts NULL. Cursors that have the filter stay usable.
 * Memory   Takes the filter from the caller.
 * Threads  No other call may be using the filter.
 * Errors   None. */
void gpuann_filter_destroy(gpuann_filter* filter);

/* ---- Searching ------------------------------------------------------------------------------- */

/* Ways to scan IVF-PQ lists on a GPU. They round differently: under fp16 scoring the distance to a
 * code may differ by 1%, and about one hit in 200 may give way to another that is as near as that.
 * Scalar codes meet a query that is rounded to bytes, which does about as much, on any device. */
#define GPUANN_SCAN_LIST_MAJOR 1      /* tensor cores; for large batches */
#define GPUANN_SCAN_QUERY_MAJOR 2     /* one table a query, with precomputed terms */
#define GPUANN_SCAN_RESIDUAL_TABLES 3 /* one table for each query and list; takes every index */

typedef struct gpuann_search_options {
  uint32_t struct_size;
  /* Non-empty lists to scan for each query; more than there are means all. Default: the index's
   * `probes` if those were given, and else as many as each query needs; see `recall`. */
  int32_t probes;
  /* Candidates to re-rank from the stored vectors, raised to k if it is less; or GPUANN_OFF. A
   * search that finds its own probes may take more, to judge them by. Default: the index's; or with
   * `refine` on, as many as each query shows that it needs. */
  int32_t rerank;
  /* For benchmarks: a GPUANN_SCAN_* to use wherever it can run. Default: the fastest. */
  int32_t scan;
  /* Only rows that it allows are found, and each query gets k hits if there are that many: lists
   * with no such row use up no probes, and fixed probes are widened as far as that needs. A filter
   * that allows few rows is answered exactly, whatever `rerank` is. */
  const gpuann_filter* filter;
  /* Since 1.1. The share of their k nearest rows that queries should find on average, above 0 and
   * at most 1; not beside `probes`. Each query probes and re-ranks more until its own hits show
   * that little is missing, and gets k hits if there are k rows. Where an exact scan is faster,
   * which may depend on the device and the batch, it gets that. At 1 every row is scanned. Without
   * re-ranking, it is of the nearest by their codes. Default: the index's. */
  double recall;
  /* Since 1.1. One predicate for all the queries, or one for each. A query finds only rows that
   * pass its predicate, and `filter` too, and gets k hits if there are that many: fixed probes are
   * widened as far as that needs. Where few rows pass they are scanned exactly, whatever `rerank`
   * is. */
  const gpuann_predicates* predicates;
} gpuann_search_options;

/* Finds the k nearest rows of each of `count` queries. Writes count x k `ids` and `distances`, and
 * the number of hits of each query to `hit_counts`, which may be NULL. An index with no rows,
 * trained or not, gives no hits. Distances are to the stored vectors in a flat index and after
 * re-ranking, and otherwise to the decoded PQ codes, or estimated from the scalar ones.
 * Memory   GPU or host: `queries`, `ids`, `distances`, `hit_counts`.
 * Threads  Reads the index. On a GPU, small concurrent searches in host memory are merged into one
 *          batch if they differ only in their queries and predicates, and have no stream, progress
 *          callback, timings or report. A lone search never waits for company.
 * Errors   GPUANN_INVALID_ARGUMENT: `rerank` is above 0, but the index stores no vectors; or the
 *          predicates are neither 1 nor `count`, or name an attribute that the index lacks. */
gpuann_status gpuann_index_search(const gpuann_index* index, const void* queries, int32_t type,
                                  int64_t count, int64_t k, const gpuann_search_options* options,
                                  int64_t* ids, float* distances, int64_t* hit_counts,
                                  const gpuann_call_options* call, gpuann_error* error);

/* Finds the rows whose distance from each of `count` queries is at most `radius`, or under inner
 * product at least, with the recall of a search. The hits of query i, best first, go to `ids` and
 * `distances`, of `capacity` elements each, from offsets[i] to before offsets[i + 1]. With `ids`
 * and `distances` NULL it only sets the count + 1 `offsets`.
 * Memory   GPU or host: `queries`, `ids`, `distances`.
 * Threads  Reads the index.
 * Errors   Those of gpuann_index_search. GPUANN_BUFFER_TOO_SMALL: there are more hits than
 *          `capacity`; `offsets` is set all the same. */
gpuann_status gpuann_index_search_range(const gpuann_index* index, const void* queries,
                                        int32_t type, int64_t count, float radius,
                                        const gpuann_search_options* options, int64_t capacity,
                                        int64_t* ids, float* distances, int64_t* offsets,
                                        const gpuann_call_options* call, gpuann_error* error);

/* Since 1.1. For a caller that keeps the vectors, and re-ranks for itself. As gpuann_index_search
 * with no re-ranking, and writes count x k `error_bounds` too: a row's true distance lies within
 * that of its estimate in `distances`, for all but about one hit in 1,000. So a hit need not be
 * scored if enough others are better than it could be. A bound is 0 in a spare slot or an exact
 * index, and infinite if none can be worked out: such a hit must always be scored.
 * Memory   GPU or host: `queries`, `ids`, `distances`, `error_bounds`, `hit_counts`.
 * Threads  As gpuann_index_search.
 * Errors   GPUANN_INVALID_ARGUMENT: the index is IVF-PQ, or `rerank` is above 0. */
gpuann_status gpuann_index_search_candidates(const gpuann_index* index, const void* queries,
                                             int32_t type, int64_t count, int64_t k,
                                             const gpuann_search_options* options, int64_t* ids,
                                             float* distances, float* error_bounds,
                                             int64_t* hit_counts, const gpuann_call_options* call,
                                             gpuann_error* error);

/* The neighbours of one query, for as long as the caller wants more. */
typedef struct gpuann_cursor gpuann_cursor;

/* Creates a cursor for one `query`. It keeps to the recall of `options`, or starts at their probes.
 * Each row that is in the index throughout comes exactly once, and no id comes twice. A row that is
 * changed meanwhile may come as it was, as it is, or not at all.
 * Memory   GPU or host: `query`, which is copied. The caller destroys `*cursor`, which keeps the
 *          index, the filter and the predicate alive.
 * Threads  Reads the index. The cursor holds no lock between calls.
 * Errors   Those of gpuann_index_search. */
gpuann_status gpuann_cursor_create(const gpuann_index* index, const void* query, int32_t type,
                                   const gpuann_search_options* options, gpuann_cursor** cursor,
                                   const gpuann_call_options* call, gpuann_error* error);

/* Writes the next k hits to `ids` and `distances`, best first, and their number to `*hit_count`. It
 * is less than k only when the index is exhausted, and 0 from then on. Unless the search is exact,
 * a later call may give a hit that is better than an earlier one.
 * Memory   GPU or host: `ids`, `distances`.
 * Threads  Reads the index. No other call may be using the cursor.
 * Errors   The common ones, after which no hit has been lost. */
gpuann_status gpuann_cursor_next(gpuann_cursor* cursor, int64_t k, int64_t* ids, float* distances,
                                 int64_t* hit_count, const gpuann_call_options* call,
                                 gpuann_error* error);

/* Accepts NULL.
 * Memory   Takes the cursor from the caller.
 * Threads  No other call may be using the cursor.
 * Errors   None. */
void gpuann_cursor_destroy(gpuann_cursor* cursor);

/* ---- Tuning for a recall --------------------------------------------------------------------- */

typedef struct gpuann_tuning_options {
  uint32_t struct_size;
  /* Queries in each of the searches that should be fast. Default: the whole sample. */
  int32_t batch;
  const gpuann_filter* filter; /* that those searches will have */
} gpuann_tuning_options;

typedef struct gpuann_tuning {
  uint32_t struct_size;
  /* 1 if `recall_bound` meets the target. If no settings do, it is 0, and the rest describes the
   * fastest of those that came nearest. */
  int32_t reached;
  int32_t probes; /* these two are for gpuann_search_options; both are 0 if the index is exact */
  int32_t rerank;
  double recall;             /* the share of the sample's true neighbours that were found */
  double recall_bound;       /* that, less two standard errors: for queries like the sample's */
  double queries_per_second; /* of one caller, in host memory */
} gpuann_tuning;

/* Finds the fastest fixed probes and depth with which a sample of `count` queries finds the share
 * `recall`, above 0 and at most 1, of their k nearest rows; 1,000 is ample. Queries unlike the
 * sample may find far less: for those, give `recall` in gpuann_search_options instead. With
 * `queries` NULL it draws `count` stored rows, or 1,000 for 0, and leaves each out of its own
 * results; real queries are often unlike rows, above all under inner product. `true_ids` is
 * count x k, as an exact search for `queries` gives them; if it is NULL they are worked out from
 * the stored vectors. k is below `max_k`, and count x k and batch x k are at most 2^24.
 * Memory   GPU or host: `queries`, `true_ids`. Fills `tuning`.
 * Threads  Reads the index. Searches go on meanwhile, and changes wait.
 * Errors   GPUANN_INVALID_ARGUMENT: the index has no rows, or `true_ids` is NULL and it stores no
 *          vectors. A recall that is out of reach is no error. */
gpuann_status gpuann_index_tune(const gpuann_index* index, const void* queries, int32_t type,
                                int64_t count, const int64_t* true_ids, int64_t k, double recall,
                                const gpuann_tuning_options* options, gpuann_tuning* tuning,
                                const gpuann_call_options* call, gpuann_error* error);

/* Makes `options` those of searches that give none. They are saved with the index, and show in its
 * gpuann_index_options. A zero field restores its default.
 * Memory   Reads `options`.
 * Threads  Changes the index.
 * Errors   Those of gpuann_index_search. GPUANN_INVALID_ARGUMENT: `scan`, `filter` or `predicates`
 *          is set. */
gpuann_status gpuann_index_set_search_defaults(gpuann_index* index,
                                               const gpuann_search_options* options,
                                               const gpuann_call_options* call,
                                               gpuann_error* error);

/* ---- Saving and loading ---------------------------------------------------------------------- */

#define GPUANN_FORMAT_NATIVE 1 /* versioned and checksummed; the same for every device */
#define GPUANN_FORMAT_FAISS 2  /* what Faiss's read_index opens */
#define GPUANN_FORMAT_MODEL 3  /* native, without the rows: it loads as an empty index */

/* Each moves exactly `size` bytes and returns 0, or else fails the call. `data` is in host memory,
 * and is valid only until the callback returns. */
typedef int32_t (*gpuann_write_fn)(void* user, const void* data, uint64_t size);
typedef int32_t (*gpuann_read_fn)(void* user, void* data, uint64_t size);

/* Writes the index, front to back, in a GPUANN_FORMAT_*; 0 means the native one.
 * Memory   `user` is only passed on to `write`.
 * Threads  Reads the index. Searches go on meanwhile, and changes wait.
 * Errors   GPUANN_IO_ERROR: `write` failed. GPUANN_INVALID_ARGUMENT: the format is Faiss's, which
 *          needs `lists`, and training has yet to choose them. GPUANN_UNAVAILABLE: it is Faiss's,
 *          which holds neither scalar codes nor attributes. */
gpuann_status gpuann_index_save(const gpuann_index* index, int32_t format, gpuann_write_fn write,
                                void* user, const gpuann_call_options* call, gpuann_error* error);

/* As gpuann_index_save. Replaces the file at `path` atomically and durably: a reader, or a crash,
 * sees the old file or the new one, whole. It needs to create a file in the same folder.
 * Memory   Reads `path`.
 * Threads  Reads the index. Searches go on meanwhile, and changes wait, but not for the disk.
 * Errors   Those of gpuann_index_save. GPUANN_IO_ERROR: the message gives the system's reason. */
gpuann_status gpuann_index_save_file(const gpuann_index* index, int32_t format, const char* path,
                                     const gpuann_call_options* call, gpuann_error* error);

/* As gpuann_index_save, to a `buffer` of `capacity` bytes. Sets `*size` to the bytes needed, and
 * with `buffer` NULL does only that.
 * Memory   Writes to `buffer`.
 * Threads  Reads the index. Searches go on meanwhile, and changes wait.
 * Errors   Those of gpuann_index_save. GPUANN_BUFFER_TOO_SMALL: `*size`, which is set all the same,
 *          is more than `capacity`. */
gpuann_status gpuann_index_save_memory(const gpuann_index* index, int32_t format, void* buffer,
                                       uint64_t capacity, uint64_t* size,
                                       const gpuann_call_options* call, gpuann_error* error);

/* Reads an index of exactly `size` bytes, front to back, in any GPUANN_FORMAT_*, into `context`.
 * `options` is as for gpuann_index_copy, but cannot change `refine`. The input need not be trusted.
 * Since 1.1, a Faiss file may repeat ids, and then so may hits. Such an index can be described,
 * copied, tuned and searched; a filter, `true_ids` or any other call gives GPUANN_UNAVAILABLE.
 * Memory   `user` is only passed on to `read`. The caller destroys `*index`. A Faiss file is held
 *          whole while it loads, and counts against `host_budget_bytes`.
 * Threads  No restriction.
 * Errors   GPUANN_IO_ERROR: `read` failed. GPUANN_CORRUPT_DATA: the input is damaged, cut short, or
 *          no index. GPUANN_UNAVAILABLE: it needs a newer library (for its format, kind, metric or
 *          an option), or holds a Faiss record that is not supported. */
gpuann_status gpuann_index_load(const gpuann_context* context, gpuann_read_fn read, void* user,
                                uint64_t size, const gpuann_index_options* options,
                                gpuann_index** index, const gpuann_call_options* call,
                                gpuann_error* error);

/* As gpuann_index_load, from the regular file at `path`, which is closed again before the call
 * ends.
 * Memory   The caller destroys `*index`.
 * Threads  No restriction.
 * Errors   Those of gpuann_index_load. GPUANN_IO_ERROR: the message gives the system's reason. */
gpuann_status gpuann_index_load_file(const gpuann_context* context, const char* path,
                                     const gpuann_index_options* options, gpuann_index** index,
                                     const gpuann_call_options* call, gpuann_error* error);

/* As gpuann_index_load, from the `size` bytes at `data`.
 * Memory   `data` is copied. The caller destroys `*index`.
 * Threads  No restriction.
 * Errors   Those of gpuann_index_load. */
gpuann_status gpuann_index_load_memory(const gpuann_context* context, const void* data,
                                       uint64_t size, const gpuann_index_options* options,
                                       gpuann_index** index, const gpuann_call_options* call,
                                       gpuann_error* error);

/* ---- Without an index ------------------------------------------------------------------------ */

typedef struct gpuann_knn_options {
  uint32_t struct_size;
  int32_t metric; /* GPUANN_METRIC_*; default L2 */
} gpuann_knn_options;

/* Exact search of `vectors` for the k nearest of each of `queries`. An id is a row number of
 * `vectors`; the outputs are as for gpuann_index_search. Vectors pass through the devices a piece
 * at a time, so they need not fit there.
 * Memory   GPU or host: `vectors`, `queries`, `ids`, `distances`, `hit_counts`.
 * Threads  No restriction.
 * Errors   The common ones. */
gpuann_status gpuann_knn(const gpuann_context* context, int32_t dimension, const void* vectors,
                         int32_t vector_type, int64_t vector_count, const void* queries,
                         int32_t query_type, int64_t query_count, int64_t k,
                         const gpuann_knn_options* options, int64_t* ids, float* distances,
                         int64_t* hit_counts, const gpuann_call_options* call, gpuann_error* error);

/* Since 1.1. */
typedef struct gpuann_knn_graph_options {
  uint32_t struct_size;
  int32_t metric; /* GPUANN_METRIC_*; default L2 */
  double recall;  /* as in gpuann_search_options; default 0.95, and 1 is exact */
  uint64_t seed;
} gpuann_knn_graph_options;

/* Since 1.1. Finds the k nearest other rows of each of `count` vectors: no row is its own
 * neighbour, though a copy of it may be. An id is a row number, and `ids` and `distances` are as
 * for gpuann_index_search. k is below `max_k`.
 * Memory   GPU or host: `vectors`, `ids`, `distances`. An index of GPUANN_KIND_AUTO holds the
 *          vectors until the call ends.
 * Threads  No restriction.
 * Errors   The common ones. */
gpuann_status gpuann_knn_graph(const gpuann_context* context, int32_t dimension,
                               const void* vectors, int32_t type, int64_t count, int64_t k,
                               const gpuann_knn_graph_options* options, int64_t* ids,
                               float* distances, const gpuann_call_options* call,
                               gpuann_error* error);

/* Since 1.1. */
typedef struct gpuann_kmeans_options {
  uint32_t struct_size;
  /* GPUANN_METRIC_L2, the default; or _COSINE, for which rows and centroids are normalised. */
  int32_t metric;
  /* Most of Lloyd's steps, besides a few that place the centroids. Default: about 18. */
  int32_t iterations;
  uint32_t reserved;
  /* Rows, drawn at random, that the centroids are fitted to; at least `clusters`. Default: 256 for
   * each cluster, and at least 65,536. */
  int64_t sample_rows;
  uint64_t seed;
} gpuann_kmeans_options;

/* Since 1.1. Divides `count` vectors into `clusters`, which is 1 to `count` and at most
 * `max_lists`, by k-means. Writes clusters x dimension `centroids`; and for each row, the number of
 * the nearest to `labels` and the distance from it to `distances`, either of which may be NULL. A
 * cluster may be empty, as some must be if few rows are distinct.
 * Memory   GPU or host: `vectors`, `centroids`, `labels`, `distances`. The sample is held on the
 *          context's first device.
 * Threads  No restriction.
 * Errors   The common ones. */
gpuann_status gpuann_kmeans(const gpuann_context* context, int32_t dimension, const void* vectors,
                            int32_t type, int64_t count, int64_t clusters,
                            const gpuann_kmeans_options* options, float* centroids, int64_t* labels,
                            float* distances, const gpuann_call_options* call, gpuann_error* error);

#define GPUANN_SELECT_SMALLEST 1
#define GPUANN_SELECT_LARGEST 2

/* Ways to select on a GPU. All give the same bytes. */
#define GPUANN_SELECT_BY_WARP 1
#define GPUANN_SELECT_BY_BLOCK 2
#define GPUANN_SELECT_BY_GRID 3 /* each row is split over many blocks */

typedef struct gpuann_select_options {
  uint32_t struct_size;
  int32_t direction; /* GPUANN_SELECT_SMALLEST, the default, or GPUANN_SELECT_LARGEST */
  int32_t method;    /* for benchmarks: a GPUANN_SELECT_BY_* to use wherever it can run */
  uint32_t reserved;
} gpuann_select_options;

/* For each row of `matrix`, writes its k smallest or largest elements, best first, to `values`, and
 * their columns to `positions`; both are rows x k. k is 1 to `columns`, which is below 2^31. Ties
 * go to the lower column, -0 ties with 0, and NaN comes last in both directions. It runs on the
 * context's first device.
 * Memory   GPU or host: `matrix`, `positions`, `values`.
 * Threads  No restriction.
 * Errors   The common ones. */
gpuann_status gpuann_select(const gpuann_context* context, const float* matrix, int64_t rows,
                            int64_t columns, int64_t k, const gpuann_select_options* options,
                            int64_t* positions, float* values, const gpuann_call_options* call,
                            gpuann_error* error);

/* Merges the results of `parts` searches under `metric` for the same `count` queries, such as those
 * of shards on other machines. `part_ids` and `part_distances` are parts x count x k. An id found
 * in several parts is kept once, at its best distance. The outputs are as for gpuann_index_search.
 * Memory   GPU or host: `part_ids`, `part_distances`, `ids`, `distances`, `hit_counts`.
 * Threads  No restriction.
 * Errors   GPUANN_INVALID_ARGUMENT: a part's hits are not in the order that a search gives. */
gpuann_status gpuann_merge(const gpuann_context* context, int32_t metric, const int64_t* part_ids,
                           const float* part_distances, int64_t parts, int64_t count, int64_t k,
                           int64_t* ids, float* distances, int64_t* hit_counts,
                           const gpuann_call_options* call, gpuann_error* error);

/* ---- The function table ---------------------------------------------------------------------- */

/* Every function above, for hosts that use dlopen. It grows at its end. */
typedef struct gpuann_api {
  const char* (*version)(void);
  const char* (*status_name)(gpuann_status);
  gpuann_status (*get_limits)(gpuann_limits*, gpuann_error*);
  gpuann_status (*get_gpu_info)(int32_t, gpuann_gpu_info*, gpuann_error*);
  void (*cancel)(gpuann_cancel_token*);

  gpuann_status (*context_create)(const char*, const gpuann_context_options*, gpuann_context**,
                                  gpuann_error*);
  void (*context_destroy)(gpuann_context*);
  gpuann_status (*context_get_info)(const gpuann_context*, gpuann_context_info*, gpuann_error*);

  gpuann_status (*index_create)(const gpuann_context*, int32_t, const gpuann_index_options*,
                                gpuann_index**, gpuann_error*);
  void (*index_destroy)(gpuann_index*);
  gpuann_status (*index_get_info)(const gpuann_index*, gpuann_index_info*, gpuann_index_options*,
                                  gpuann_error*);
  gpuann_status (*index_copy)(const gpuann_index*, const gpuann_context*,
                              const gpuann_index_options*, gpuann_index**,
                              const gpuann_call_options*, gpuann_error*);
  gpuann_status (*estimate_memory)(const gpuann_context*, int32_t, const gpuann_index_options*,
                                   int64_t, gpuann_memory_estimate*, gpuann_error*);

  gpuann_status (*index_train)(gpuann_index*, const void*, int32_t, int64_t,
                               const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_retrain)(gpuann_index*, const gpuann_index_options*,
                                 const gpuann_call_options*, gpuann_error*);
  gpuann_status (*is_training_due)(int32_t, const gpuann_index_options*, int32_t, int64_t, int32_t*,
                                   gpuann_error*);

  gpuann_status (*index_add)(gpuann_index*, const void*, int32_t, int64_t, const int64_t*,
                             const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_upsert)(gpuann_index*, const void*, int32_t, int64_t, const int64_t*,
                                int64_t*, const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_remove)(gpuann_index*, const int64_t*, int64_t, int64_t*,
                                const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_read)(const gpuann_index*, const int64_t*, int64_t, float*, uint8_t*,
                              const gpuann_call_options*, gpuann_error*);

  gpuann_status (*index_encode)(const gpuann_index*, const void*, int32_t, int64_t, uint32_t*,
                                uint8_t*, uint8_t*, const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_add_encoded)(gpuann_index*, const uint32_t*, const uint8_t*, const uint8_t*,
                                     int64_t, const int64_t*, int32_t, const gpuann_call_options*,
                                     gpuann_error*);

  gpuann_status (*filter_create)(const gpuann_context*, int32_t, const void*, int64_t,
                                 gpuann_filter**, const gpuann_call_options*, gpuann_error*);
  void (*filter_destroy)(gpuann_filter*);

  gpuann_status (*index_search)(const gpuann_index*, const void*, int32_t, int64_t, int64_t,
                                const gpuann_search_options*, int64_t*, float*, int64_t*,
                                const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_search_range)(const gpuann_index*, const void*, int32_t, int64_t, float,
                                      const gpuann_search_options*, int64_t, int64_t*, float*,
                                      int64_t*, const gpuann_call_options*, gpuann_error*);
  gpuann_status (*cursor_create)(const gpuann_index*, const void*, int32_t,
                                 const gpuann_search_options*, gpuann_cursor**,
                                 const gpuann_call_options*, gpuann_error*);
  gpuann_status (*cursor_next)(gpuann_cursor*, int64_t, int64_t*, float*, int64_t*,
                               const gpuann_call_options*, gpuann_error*);
  void (*cursor_destroy)(gpuann_cursor*);

  gpuann_status (*index_tune)(const gpuann_index*, const void*, int32_t, int64_t, const int64_t*,
                              int64_t, double, const gpuann_tuning_options*, gpuann_tuning*,
                              const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_set_search_defaults)(gpuann_index*, const gpuann_search_options*,
                                             const gpuann_call_options*, gpuann_error*);

  gpuann_status (*index_save)(const gpuann_index*, int32_t, gpuann_write_fn, void*,
                              const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_save_file)(const gpuann_index*, int32_t, const char*,
                                   const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_save_memory)(const gpuann_index*, int32_t, void*, uint64_t, uint64_t*,
                                     const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_load)(const gpuann_context*, gpuann_read_fn, void*, uint64_t,
                              const gpuann_index_options*, gpuann_index**,
                              const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_load_file)(const gpuann_context*, const char*, const gpuann_index_options*,
                                   gpuann_index**, const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_load_memory)(const gpuann_context*, const void*, uint64_t,
                                     const gpuann_index_options*, gpuann_index**,
                                     const gpuann_call_options*, gpuann_error*);

  gpuann_status (*knn)(const gpuann_context*, int32_t, const void*, int32_t, int64_t, const void*,
                       int32_t, int64_t, int64_t, const gpuann_knn_options*, int64_t*, float*,
                       int64_t*, const gpuann_call_options*, gpuann_error*);
  gpuann_status (*select)(const gpuann_context*, const float*, int64_t, int64_t, int64_t,
                          const gpuann_select_options*, int64_t*, float*,
                          const gpuann_call_options*, gpuann_error*);
  gpuann_status (*merge)(const gpuann_context*, int32_t, const int64_t*, const float*, int64_t,
                         int64_t, int64_t, int64_t*, float*, int64_t*, const gpuann_call_options*,
                         gpuann_error*);

  /* Since version 2. */
  gpuann_status (*index_search_candidates)(const gpuann_index*, const void*, int32_t, int64_t,
                                           int64_t, const gpuann_search_options*, int64_t*, float*,
                                           float*, int64_t*, const gpuann_call_options*,
                                           gpuann_error*);
  gpuann_status (*index_add_encoded_checked)(gpuann_index*, uint64_t, const uint32_t*,
                                             const uint8_t*, const uint8_t*, int64_t,
                                             const int64_t*, const int64_t*, const uint8_t*,
                                             int32_t, int64_t*, const gpuann_call_options*,
                                             gpuann_error*);
  gpuann_status (*index_add_with_attributes)(gpuann_index*, const void*, int32_t, int64_t,
                                             const int64_t*, const int64_t*, const uint8_t*,
                                             int32_t, int64_t*, const gpuann_call_options*,
                                             gpuann_error*);
  gpuann_status (*index_set_attributes)(gpuann_index*, const int64_t*, int64_t, const int64_t*,
                                        const uint8_t*, uint32_t, uint8_t*,
                                        const gpuann_call_options*, gpuann_error*);
  gpuann_status (*index_read_attributes)(const gpuann_index*, const int64_t*, int64_t, int64_t*,
                                         uint8_t*, uint8_t*, const gpuann_call_options*,
                                         gpuann_error*);
  gpuann_status (*predicates_create)(const gpuann_context*, int64_t, const gpuann_condition*,
                                     int64_t, const int64_t*, const int64_t*, int64_t,
                                     gpuann_predicates**, const gpuann_call_options*,
                                     gpuann_error*);
  void (*predicates_destroy)(gpuann_predicates*);
  gpuann_status (*knn_graph)(const gpuann_context*, int32_t, const void*, int32_t, int64_t, int64_t,
                             const gpuann_knn_graph_options*, int64_t*, float*,
                             const gpuann_call_options*, gpuann_error*);
  gpuann_status (*kmeans)(const gpuann_context*, int32_t, const void*, int32_t, int64_t, int64_t,
                          const gpuann_kmeans_options*, float*, int64_t*, float*,
                          const gpuann_call_options*, gpuann_error*);
} gpuann_api;

/* Pass GPUANN_API_VERSION. This is the one symbol that a host needs from dlsym.
 * Memory   The table is static.
 * Threads  No restriction.
 * Errors   NULL if the library is older than `version`. */
const gpuann_api* gpuann_get_api(uint32_t version);
typedef const gpuann_api* (*gpuann_get_api_fn)(uint32_t version);

#ifdef __cplusplus
}
#endif

#endif /* GPUANN_H */
