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

inline std::string warm_file_of(const SyncRequest& index, const std::string& prefix = "") {
  return WARM_FOLDER "/" + prefix + std::to_string(index.key.database) + "." +
         std::to_string(index.oid);
}

// The process may be killed at any moment, and an entry that is cut short would be forgotten.
inline void list_as_warm(const SyncRequest& index) {
  if (index.oid == 0) return;
  mkdir(WARM_FOLDER, S_IRWXU | S_IRGRP | S_IXGRP);  // less the server's umask
  const std::string draft = warm_file_of(index, "draft.");
  std::ofstream file(draft);
  file << index.table << ' '
       << std::string_view(index.path, strnlen(index.path, sizeof index.path));
  file.close();
  if (!file || std::rename(draft.c_str(), warm_file_of(index).c_str()) != 0)
    std::remove(draft.c_str());
}

inline void unlist_as_warm(const SyncRequest& index) { std::remove(warm_file_of(index).c_str()); }

}  // namespace searcher
