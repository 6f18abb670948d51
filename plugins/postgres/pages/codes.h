/* A ledger's code pages. A writer withdraws the ledger's Codes, overwrites the pages and then
 * enters the new Codes. So a reader that finds the same Codes before and after has read just those.
 */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_CODES_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_CODES_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"

/* How many of its rows have no code under the model with this number. */
int count_uncoded(const SlotPage* ledger, uint32 model);

/* Whether most rows had codes under the present model, when that was last looked at. */
bool has_codes_in_pages(Relation index);

/* Records that few rows lacked codes as of `meta`. */
void mark_reviewed(Relation index, const Meta* meta);

/* `codes` gives the model, and the ledger's clock when its rows were read. There is a record for
 * each of its first `slots`. The caller's lock on the table bars other writers of codes. */
void write_codes(Relation index, BlockNumber block, Codes codes, const char* records,
                 size_t record_bytes, int slots);

/* Copies the records of `count` slots, ascending. Gives false if the pages do not have them. */
bool copy_codes(Relation index, BlockNumber block, const Codes* codes, size_t record_bytes,
                const int* slots, int count, BufferAccessStrategy strategy, char* out);

#endif
