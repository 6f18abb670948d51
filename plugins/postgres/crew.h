/* Parallel workers that help a backend with a pass over an index's ledgers. */
#ifndef GPUANN_PLUGINS_POSTGRES_CREW_H
#define GPUANN_PLUGINS_POSTGRES_CREW_H

#include "postgres.h"

#include "access/parallel.h"

#include "plugins/postgres/pages/page.h"

/* What a crew shares begins with this. */
typedef struct Pass {
  Oid index;
  pg_atomic_uint32 next_ledger; /* that nobody has taken */
} Pass;

void begin_pass(Pass* pass, Relation index, BlockNumber first_ledger);

/* Copies a ledger that no other member gets, and gives its block; or kNoPage at the end. */
BlockNumber take_ledger(Pass* pass, Relation index, SlotPage* copy);

typedef struct Crew {
  Pass* shared;             /* the caller's own, or a copy that the workers see */
  ParallelContext* context; /* NULL if it has no workers */
  Pass* own;
  size_t size;
  bool has_own_snapshot;
} Crew;

/* Starts up to `workers`, or none where that is not allowed. Each runs the exported `function`.
 * `pass` begins a struct of `size` bytes. */
Crew begin_crew(Relation index, const char* function, int workers, Pass* pass, size_t size);

/* Waits for the workers, and copies what they shared back to the caller's struct. */
void end_crew(Crew* crew);

/* For a worker's function. Calls `work` with the open index, and the struct that is shared. */
void serve_in_crew(shm_toc* contents, void (*work)(Relation index, void* shared));

#endif
