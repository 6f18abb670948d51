/* What a backend and the search process say to each other.
 *
 * A message is a header and a body, in the machine's own byte order. The backend sends a request,
 * and reads its reply before it sends another. It cancels by hanging up, so no late reply can be
 * taken for another's.
 *
 * The search process holds a cache of each index: its rows as of some time on the index's clock,
 * under one model, in one Form. A backend that needs a later time brings the cache up to date from
 * the pages. */
#ifndef GPUANN_PLUGINS_POSTGRES_PROTOCOL_H
#define GPUANN_PLUGINS_POSTGRES_PROTOCOL_H

#include "gpuann.h"
#include "plugins/postgres/shape.h"

/* Raise the first number with any change below. The library's structs travel in messages too. */
#define PROTOCOL_VERSION (4 << 16 | GPUANN_API_VERSION)

/* Under cosine, a vector is tiny if no component reaches this magnitude. The operator's fp32 sums
 * may then underflow, and give 0, 2 or NaN whatever the angle. For any other, 16,000 terms that
 * each lose FLT_MIN lose less than FLT_EPSILON of its squared length. */
static const float kTinyComponent = 1e-13F;

/* In the data directory. For each index in use the search process keeps a file here, which is named
 * "<database>.<index>" by their OIDs, and has the table's OID, a space, and the path of the index's
 * file. */
#define WARM_FOLDER "gpuann_warm"

/* It is there while the search process starts, which takes a GPU a while. */
#define STARTING_FILE "pg_stat_tmp/gpuann.starting"

/* What the search process tells its supervisor. All zeros are a heartbeat. */
typedef struct Notice {
  uint32_t database; /* these three are OIDs */
  uint32_t table;
  uint32_t index;
  uint32_t is_loaded; /* or else it has been unloaded */
} Notice;

/* The same in every version. */
typedef struct MessageHeader {
  uint32_t version;
  uint32_t kind; /* a Request, or in a reply an Outcome */
  uint64_t size; /* of the body */
} MessageHeader;

/* Each is listed with its body and, after the arrow, the body of its reply. */
typedef enum Request {
  /* SearchRequest; the offsets, conditions and members of any predicates, as the library takes
   * them; the allowed ids; the queries -> SearchSummary, then `hits_each` int64_t ids for each
   * query, and as many float distances */
  REQUEST_SEARCH = 1,
  /* SyncRequest -> SyncProgress. Unless the cache is as new as was asked, the connection now has
   * the sole right to change it, until it has reached a goal, fails or hangs up. */
  REQUEST_BEGIN_SYNC = 2,
  /* A model in GPUANN_FORMAT_MODEL, or nothing for an untrained index -> SyncProgress */
  REQUEST_SET_MODEL = 3,
  /* Changes; int64_t ids to remove; the ids of the plain rows and of the coded ones; their
   * Attributes and their vectors likewise, but none for coded rows in FORM_CODES; the codes ->
   * nothing */
  REQUEST_APPLY_CHANGES = 4,
  /* TrainingRequest -> TrainingPlan */
  REQUEST_PLAN_TRAINING = 5,
  /* Vectors -> nothing */
  REQUEST_ADD_SAMPLE = 6,
  /* TrainingRequest -> TrainedModel, the model */
  REQUEST_TRAIN = 7,
  /* TrainingRequest, the present model, which the sample judges -> TrainingPlan */
  REQUEST_JUDGE_MODEL = 8,
  /* CacheKey, or zeros to ask about the whole process -> Report */
  REQUEST_REPORT = 9,
  /* Shape, a model -> uint64_t bytes of a code, which here begins with its uint32_t list */
  REQUEST_BEGIN_ENCODING = 10,
  /* Vectors -> their codes. With none, it ends the encoding. */
  REQUEST_ENCODE = 11,
  /* CacheKey -> CacheReport, with only what is known without asking the device */
  REQUEST_STATE = 12,
  /* The uint64_t `lease` of a sync that another connection has begun, then as for
   * REQUEST_APPLY_CHANGES, whose progress does not count -> nothing */
  REQUEST_HELP_SYNC = 13
} Request;

/* The body of every reply but OUTCOME_OK is a message for people. */
typedef enum Outcome {
  OUTCOME_OK = 0,
  OUTCOME_BEHIND = 1,    /* the cache is absent, or older than was asked */
  OUTCOME_TOO_LARGE = 2, /* for the memory budget */
  OUTCOME_DAMAGED = 3,   /* the pages gave a model or a vector that cannot be one */
  OUTCOME_FAILED = 4,
  OUTCOME_LOST = 5 /* never sent: the connection broke */
} Outcome;

/* Copying a database or moving an index repeats `build`, and dropping one frees its `file`, but no
 * two indexes share the whole key at one time. The file itself tells those that share it in turn.
 */
typedef struct CacheKey {
  uint64_t build;
  uint32_t tablespace;
  uint32_t database;
  uint32_t file;
  uint32_t model; /* its number, which only rises */
  uint64_t stage; /* 0 in requests; 1 for a cache that will take the place of its codes */
} CacheKey;

typedef enum Form {
  FORM_NONE,    /* it has yet to get its model */
  FORM_VECTORS, /* and any codes */
  FORM_CODES    /* alone, so the backend re-ranks */
} Form;

/* How widely to search, as in gpuann_search_options. */
typedef struct Breadth {
  int32_t k;
  int32_t probes;
  int32_t rerank;
  double recall;
} Breadth;

typedef struct SearchRequest {
  CacheKey key;
  uint64_t clock; /* the cache must have every change up to this */
  int32_t count;
  int32_t predicates; /* 0, 1 or `count` */
  int32_t members;
  int32_t wants_report; /* which keeps the search from being merged with others */
  int64_t allowed;      /* how many rows may be found, or -1 for all */
  Breadth breadth;
} SearchRequest;

typedef struct SearchSummary {
  int32_t form;
  /* k; but in FORM_CODES the candidates to re-rank, and none if the search was to be exact */
  int32_t hits_each;
  /* Infinite if it holds a tiny vector. Under the inner product, no component is larger. */
  float largest_component;
  int32_t awaits_vectors;      /* its codes came first, and nobody is loading the rest */
  gpuann_search_report report; /* these two only if they were wanted */
  char device[64];
} SearchSummary;

typedef enum Purpose {
  SYNC_FOR_QUERY,
  SYNC_SPARE,     /* the model is not yet in use, so the caches of earlier ones must stay */
  SYNC_PREWARM,   /* a cache of codes is loaded anew if its vectors now fit */
  SYNC_FOR_LATER, /* as for a query, but it leaves the cache to any backend that is at it already */
  SYNC_IN_BACKGROUND /* nobody has asked for it, so it takes only memory that is free */
} Purpose;

typedef struct SyncRequest {
  CacheKey key;
  uint64_t clock;
  int64_t rows;
  gpuann_index_options options;
  Shape shape;
  int32_t purpose;
  int32_t prefers_codes;
  uint32_t oid; /* of the index, or 0 if it is not to be loaded after a restart */
  uint32_t table;
  /* A load may stop at the codes, so that searches can begin. The next sync that is not for a query
   * then loads the whole index beside them. */
  int32_t takes_codes_first;
  int32_t ledger_slots; /* a row's id is its ledger's block times this, plus its slot */
  char name[64];        /* of the index, for the log */
  char path[256];       /* of the index's file; the cache goes when that does */
} SyncRequest;

typedef struct SyncProgress {
  uint64_t clock;       /* the cache has every change up to this */
  uint64_t goal;        /* the clock that an unfinished pass over the ledgers leads to, or 0 */
  uint32_t next_ledger; /* of that pass */
  uint32_t form;        /* these three are only for replies */
  uint64_t code_bytes;
  uint64_t lease;
} SyncProgress;

typedef struct Changes {
  SyncProgress progress; /* once they are applied */
  int64_t removed;
  int64_t plain; /* rows to put, which are yet to be encoded */
  int64_t coded;
} Changes;

typedef struct TrainingRequest {
  gpuann_index_options options;
  int64_t rows;
  int64_t model_rows;      /* that the index had when it was trained */
  int64_t model_rows_left; /* of those */
  Shape shape;
  int32_t trained;
  int32_t is_judging_due; /* for drift */
} TrainingRequest;

typedef enum TrainingStep { STEP_KEEP, STEP_JUDGE, STEP_TRAIN, STEP_DISCARD } TrainingStep;

typedef struct TrainingPlan {
  int64_t step;        /* a TrainingStep: what to do with the model */
  int64_t sample_rows; /* to send first, for judging or training */
} TrainingPlan;

typedef struct TrainedModel {
  int32_t lists;
  int32_t probes;
} TrainedModel;

typedef enum CacheState { CACHE_UNLOADED, CACHE_LOADING, CACHE_LOADED, CACHE_TOO_LARGE } CacheState;

typedef struct CacheReport {
  int64_t state; /* a CacheState */
  int64_t rows;
  int64_t searches;
  int64_t merged_searches;
  int64_t form;
  int64_t is_on_cpu; /* though the process has a GPU */
  int64_t encoded_rows;
  int64_t loads;
  int64_t evictions;
  uint64_t gpu_bytes;
  uint64_t host_bytes;
} CacheReport;

typedef struct Report {
  CacheReport cache;
  gpuann_context_info context;
  uint64_t gpu_budget_bytes;
  uint64_t host_budget_bytes;
  int32_t pid;
  int32_t loaded_indexes; /* only in the report of the whole process */
} Report;

#endif
