#include "plugins/postgres/index/room.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "plugins/postgres/backports.h"

static bool is_lack_of_room(const ErrorData* error) {
  return error->sqlerrcode == ERRCODE_DISK_FULL || error->saved_errno == EDQUOT ||
         error->saved_errno == EFBIG;
}

const char* write_if_room(void (*write)(void*), void* argument) {
  if (!CAN_BEGIN_SUBTRANSACTION()) {
    write(argument);
    return NULL;
  }
  MemoryContext memory = CurrentMemoryContext;
  ResourceOwner owner = CurrentResourceOwner;
  ErrorData* volatile error = NULL;
  BeginInternalSubTransaction(NULL);
  PG_TRY();
  {
    write(argument);
    ReleaseCurrentSubTransaction();
  }
  PG_CATCH();
  {
    MemoryContextSwitchTo(memory);
    error = CopyErrorData();
    FlushErrorState();
    RollbackAndReleaseCurrentSubTransaction();
  }
  PG_END_TRY();
  MemoryContextSwitchTo(memory);
  CurrentResourceOwner = owner;
  if (error && !is_lack_of_room(error)) ReThrowError(error);
  return error ? error->message : NULL;
}
