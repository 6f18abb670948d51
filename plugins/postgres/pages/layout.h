/* The page format. The pages are the truth, and all that the search process holds comes from them.
 *
 * A row is a slot of a ledger page, which holds its heap TID, and a vector in that ledger's vector
 * pages. Rows never move, and have no codes: the search process encodes them as it loads them. So
 * a write needs no model, and a new model disturbs no row.
 *
 * Each change of a slot advances the index's clock, in the WAL record that makes it. A slot that
 * is no newer than the clock of a cache is therefore the very row that the cache has for it.
 *
 * Every later release reads versions 1 and 2. They differ only in what an index trains if its
 * options name no code: IVF-PQ in the first, and the automatic kind in the second. An index that is
 * built with such an option has the first. Numbers are in the server's byte order.
 *
 * Unused fields, and all that follows a page's struct, are zero and are not looked at. A later
 * release may put there whatever stays right when this one writes to the index; for anything else
 * it raises the metapage's version, and this one then refuses the index. No page depends on the
 * kind of the library's index, which the model names. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_LAYOUT_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_LAYOUT_H

#include "postgres.h"

#include "storage/bufpage.h"
#include "storage/itemptr.h"

#include "plugins/postgres/shape.h"

enum {
  kPqVersion = 1,
  kFormatVersion = 2,
  kMetaBlock = 0,
  kNoPage = 0, /* as a link, since nothing links to the metapage */
  kPageHeaderBytes = MAXALIGN(SizeOfPageHeaderData),
  kPageRoom = BLCKSZ - kPageHeaderBytes,
  kRecentChanges = 512,
  kLedgerSlots = BLCKSZ / 128 * 7,
  kLedgerPages = BLCKSZ / 512 * 15,
  kVectorRoom = kPageRoom - 8,
  kModelRoom = kPageRoom - 16
};

/* The first four bytes of a page's contents. */
typedef enum PageKind {
  PAGE_META = 0x4D555047,
  PAGE_LEDGER = 0x4C555047,
  PAGE_VECTORS = 0x56555047,
  PAGE_MODEL = 0x51555047
} PageKind;

typedef struct Model {
  uint32 number; /* never used twice in one index */
  BlockNumber first_page;
  uint64 bytes;    /* 0 if the index is untrained */
  uint64 clock;    /* when it came into use */
  int64 rows;      /* that the index had then */
  int64 rows_left; /* of those */
  int32 lists;
  int32 probes;         /* gpuann_indexes shows them, but only release 1.0 searches by these two */
  int32 rerank_factor;  /* 0, unless that release trained the model */
  uint32 judged_writes; /* the low bits of writes_under when drift was last judged; 0 is safe */
} Model;

static inline bool is_trained(const Model* model) { return model->bytes > 0; }

typedef struct Meta {
  uint32 kind;
  uint32 version; /* these two keep their place in every version */
  uint64 build;   /* random */
  uint64 clock;   /* from 1 */
  int64 rows;
  Shape shape;
  BlockNumber pages;        /* in use; a crash can leave the file longer */
  BlockNumber first_ledger; /* of all of them, which are linked in descending order */
  BlockNumber first_vacant; /* of those that have a free slot */
  BlockNumber spare_model;  /* a chain of model pages, which the next training overwrites */
  uint32 models_begun;
  Model model;
} Meta;

/* Since the model came into use. It counts each row that came, and most that went. */
static inline int64 writes_under(const Meta* meta) {
  const Model* model = &meta->model;
  return (int64)(meta->clock - model->clock) + model->rows - model->rows_left;
}

/* Under cosine the index stores no zero vector, so it notes whether its table has any. With neither
 * field current, that is unknown. Release 1.0 keeps no note, and voids one by advancing the clock,
 * which it does for every row but one with a zero or NULL vector. */
typedef struct ZeroNote {
  uint64 none_at;          /* equal to the clock for as long as the table is known to have none */
  ItemPointerData example; /* a row that may have one, which VACUUM looks at first; or invalid */
  uint16 unused;
} ZeroNote;

typedef struct MetaPage {
  Meta meta;
  BlockNumber recent[kRecentChanges]; /* the ledger that changed at time t, at t % kRecentChanges */
  ZeroNote zeros;
} MetaPage;

enum { kMetaPageBytes = kPageHeaderBytes + sizeof(MetaPage) };

typedef struct Slot {
  uint64 clock;        /* of its last change; 0 if it was never used */
  ItemPointerData tid; /* invalid if it is free */
  uint16 unused;
} Slot;

typedef struct SlotPage {
  uint32 kind;
  uint32 rows;
  uint64 clock; /* the latest of its slots' */
  BlockNumber next;
  BlockNumber next_vacant;
  Slot slots[kLedgerSlots];
  BlockNumber vector_pages[kLedgerPages]; /* which hold the slots' vectors as one run of bytes */
} SlotPage;

typedef struct VectorPage {
  uint32 kind;
  BlockNumber ledger;
  char bytes[kVectorRoom];
} VectorPage;

/* A piece of a model in GPUANN_FORMAT_MODEL. */
typedef struct ModelPage {
  uint32 kind;
  uint32 model_number;
  BlockNumber next;
  uint32 unused;
  char bytes[kModelRoom];
} ModelPage;

StaticAssertDecl(sizeof(Meta) == 120 && sizeof(Slot) == 16, "version 1 is frozen");
StaticAssertDecl(sizeof(MetaPage) <= kPageRoom && sizeof(SlotPage) <= kPageRoom, "pages too small");

/* Long vectors fill a ledger's pages before its slots. */
static inline int ledger_capacity(const Shape* shape) {
  return (int)Min(kLedgerSlots, (size_t)kLedgerPages * kVectorRoom / vector_bytes(shape));
}

/* How the search process knows a row. */
static inline int64 row_id(BlockNumber ledger, int slot) {
  return (int64)ledger * kLedgerSlots + slot;
}

/* The part of a vector that lies in one page. */
typedef struct Span {
  int page;      /* in the ledger's `vector_pages` */
  size_t offset; /* in that page's bytes */
  size_t done;   /* bytes of the vector that come before it */
  size_t size;   /* 0 past the vector's end */
} Span;

static inline Span span_at(const Shape* shape, int slot, size_t done) {
  const size_t position = slot * vector_bytes(shape) + done;
  const size_t offset = position % kVectorRoom;
  return (Span){(int)(position / kVectorRoom), offset, done,
                Min(vector_bytes(shape) - done, kVectorRoom - offset)};
}

#define foreach_span(span, shape, slot)                      \
  for (Span span = span_at(shape, slot, 0); (span).size > 0; \
       (span) = span_at(shape, slot, (span).done + (span).size))

#endif
