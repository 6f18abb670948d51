/* Writes that an index can do without. */
#ifndef GPUANN_PLUGINS_POSTGRES_INDEX_ROOM_H
#define GPUANN_PLUGINS_POSTGRES_INDEX_ROOM_H

#include "postgres.h"

/* Gives the reason if the disk has no room for what `write` adds, and otherwise NULL. VACUUM is
 * what frees room, and what holds off wraparound, so it must go on. The pages that were written
 * stay, for the next try. */
const char* write_if_room(void (*write)(void*), void* argument);

#endif
