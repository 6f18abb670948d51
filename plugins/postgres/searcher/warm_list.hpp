// The files of WARM_FOLDER. They are only hints, so a failure to write one is no error.
#pragma once

#include <sys/stat.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <string>
#include <string_view>

#include "plugins/postgres/protocol.h"

namespace searcher {

inline std::string warm_file_of(const SyncRequest& index) {
  return WARM_FOLDER "/" + std::to_string(index.key.database) + "." + std::to_string(index.oid);
}

inline void list_as_warm(const SyncRequest& index) {
  if (index.oid == 0) return;
  mkdir(WARM_FOLDER, S_IRWXU | S_IRGRP | S_IXGRP);  // less the server's umask
  std::ofstream(warm_file_of(index))
      << index.table << ' ' << std::string_view(index.path, strnlen(index.path, sizeof index.path));
}

inline void unlist_as_warm(const SyncRequest& index) { std::remove(warm_file_of(index).c_str()); }

}  // namespace searcher
