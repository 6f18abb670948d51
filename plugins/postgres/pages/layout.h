/* The page format. The pages are the truth, and all that the search process holds comes from them.
 *
 * A row is a slot of a ledger page, which holds its heap TID, and a vector in that ledger's vector
 * pages. Rows never move. A ledger may also have the codes that its rows had at some time, under
 * one model. The search process encodes any other row as it loads it, so a write needs no model.
 *
 * If the index has further columns, the row also has their Attributes, in the ledger's last pages.
 *
 * Each change of a slot advances the index's clock, in the WAL record that makes it. A slot that
 * is no newer than the clock of a cache is therefore the very row that the cache has for it.
 *
 * Every later release reads versions 1 and 2. If its options name no code, an index trains IVF-PQ
 * in the first, and the automatic kind in the second. Only the second has attributes and Blanks,
 * and every build writes that. Numbers are in the server's byte order.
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
  kAttributePages = 4,
  kRecordRoom = kPageRoom - 8,
  kModelRoom = kPageRoom - 16,
  kCodeRoom = kPageRoom - 16
};

/* The first four bytes of a page's contents. */
typedef enum PageKind {
  PAGE_META = 0x4D555047,
  PAGE_LEDGER = 0x4C555047,
  PAGE_VECTORS = 0x56555047,
  PAGE_ATTRIBUTES = 0x41555047,
  PAGE_CODES = 0x43555047,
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
  BlockNumber pages;        /* in use; the file may be longer, or shorter */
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

/* The rows that have no distances: their vector is NULL, or zero under cosine. They have ledgers of
 * their own, with attributes and no vectors, and their changes leave the clock alone. */
typedef struct Blanks {
  BlockNumber first_ledger;
  BlockNumber first_vacant;
  int64 rows;
} Blanks;

static inline bool keeps_blanks(const Meta* meta) { return meta->version > kPqVersion; }

/* When the ledgers were last looked through for rows that lack codes. Zeros are safe. */
typedef struct CodeReview {
  uint64 clock;
  uint64 models_begun;
} CodeReview;

typedef struct MetaPage {
  Meta meta;
  BlockNumber recent[kRecentChanges]; /* the ledger that changed at time t, at t % kRecentChanges */
  Blanks blanks;
  CodeReview review;
} MetaPage;

enum { kMetaPageBytes = kPageHeaderBytes + sizeof(MetaPage) };

typedef struct Slot {
  uint64 clock;        /* of its last change; 0 if it was never used */
  ItemPointerData tid; /* invalid if it is free */
  uint16 unused;
} Slot;

/* The slots of a ledger that are no newer than `clock` have their codes in its chain of code pages.
 * That stays true when release 1.0 writes, so both versions may have codes. */
typedef struct Codes {
  uint64 clock;
  uint32 model; /* its number; 0 if there are no codes, as while they are being written */
  BlockNumber first_page;
} Codes;

typedef struct SlotPage {
  uint32 kind;
  uint32 rows;
  uint64 clock; /* the latest of its slots' */
  BlockNumber next;
  BlockNumber next_vacant;
  Slot slots[kLedgerSlots];
  BlockNumber pages[kLedgerPages]; /* of its Runs; kNoPage, or unwritten, until a row needs one */
  Codes codes;
} SlotPage;

/* A piece of a Run. */
typedef struct RecordPage {
  uint32 kind;
  BlockNumber ledger;
  char bytes[kRecordRoom];
} RecordPage;

/* A piece of a record for each slot, end to end: the uint32 list and the code that
 * gpuann_index_encode gives. */
typedef struct CodePage {
  uint32 kind;
  BlockNumber ledger;
  BlockNumber next;
  uint32 record_bytes;
  char bytes[kCodeRoom];
} CodePage;

/* A piece of a model in GPUANN_FORMAT_MODEL. */
typedef struct ModelPage {
  uint32 kind;
  uint32 model_number;
  BlockNumber next;
  uint32 unused;
  char bytes[kModelRoom];
} ModelPage;

StaticAssertDecl(sizeof(Meta) == 120 && sizeof(Slot) == 16, "version 1 is frozen");
StaticAssertDecl(sizeof(Blanks) == 16 && sizeof(CodeReview) == 16 && sizeof(Codes) == 16,
                 "version 2 is frozen");
StaticAssertDecl(sizeof(MetaPage) <= kPageRoom && sizeof(SlotPage) <= kPageRoom, "pages too small");

StaticAssertDecl(sizeof(Attributes) * kLedgerSlots <= (size_t)kAttributePages * kRecordRoom,
                 "too few pages of attributes");

/* One record for each slot of a ledger, end to end in some of its `pages`. */
typedef struct Run {
  PageKind kind;
  int first_page;
  size_t bytes; /* of a record; 0 if the rows have none */
} Run;

typedef struct Layout {
  Run vectors;
  Run attributes;
  int capacity; /* of a ledger; long vectors fill its pages before its slots */
} Layout;

static inline Layout make_layout(size_t vector_size, int attributes) {
  const int pages = kLedgerPages - (attributes > 0 ? kAttributePages : 0);
  const size_t fitting = (size_t)pages * kRecordRoom / Max(vector_size, 1);
  return (Layout){{PAGE_VECTORS, 0, vector_size},
                  {PAGE_ATTRIBUTES, pages, attribute_bytes(attributes)},
                  (int)Min(kLedgerSlots, fitting)};
}

/* How the search process knows a row. */
static inline int64 row_id(BlockNumber ledger, int slot) {
  return (int64)ledger * kLedgerSlots + slot;
}

/* The part of a record that lies in one page. */
typedef struct Span {
  int page;      /* in the ledger's `pages` */
  size_t offset; /* in that page's bytes */
  size_t done;   /* bytes of the record that come before it */
  size_t size;   /* 0 past the record's end */
} Span;

static inline Span span_at(const Run* run, int slot, size_t done) {
  const size_t position = slot * run->bytes + done;
  const size_t offset = position % kRecordRoom;
  return (Span){run->first_page + (int)(position / kRecordRoom), offset, done,
                Min(run->bytes - done, kRecordRoom - offset)};
}

#define foreach_span(span, run, slot)                      \
  for (Span span = span_at(run, slot, 0); (span).size > 0; \
       (span) = span_at(run, slot, (span).done + (span).size))

#endif
