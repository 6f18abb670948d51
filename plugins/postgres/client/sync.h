/* Bringing the search process's cache of an index up to date, from the pages. */
#ifndef GPUANN_PLUGINS_POSTGRES_CLIENT_SYNC_H
#define GPUANN_PLUGINS_POSTGRES_CLIENT_SYNC_H

#include "postgres.h"

#include "plugins/postgres/client/connection.h"
#include "plugins/postgres/pages/page.h"

/* Other indexes can push a cache out again between its loading and its use. */
enum { kMostSyncs = 4 };

CacheKey cache_key(Relation index, const Meta* meta);

/* Within a conversation, takes the cache for `meta`'s model to `meta`'s clock or later, or waits
 * while another backend does. OUTCOME_BEHIND: the model is gone, so read the metapage again. */
Reply sync_cache(Relation index, const Meta* meta, Purpose purpose);

/* Of the loads that this backend has finished. */
int64 count_loads(void);

/* Likewise for the index as it is now, in a conversation of its own. */
Reply load_index(Relation index, Purpose purpose);

#endif
