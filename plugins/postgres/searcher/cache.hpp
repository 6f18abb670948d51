// One of the Caches, as caches.cpp and placement.cpp see it.
#pragma once

#include <cstdio>
#include <cstring>
#include <utility>

#include "plugins/postgres/searcher/caches.hpp"
#include "plugins/postgres/searcher/held_file.hpp"

namespace searcher {

constexpr std::chrono::seconds kIdleTime{60};  // after which an index is no longer in use
constexpr std::chrono::milliseconds kCheckInterval{100};

constexpr const char* kHeldAsCodes =
    "is held as codes alone, since there is no room for its vectors";

inline bool has_codes(const gpuann_index_options& options) {
  return options.kind != GPUANN_KIND_FLAT;
}

inline Notice notice_of(const SyncRequest& index, bool is_loaded) {
  return {index.key.database, index.table, index.oid, is_loaded ? 1U : 0U};
}

inline void log_event(const SyncRequest& index, const std::string& event) {
  std::fprintf(stderr, "gpuann_searcher: index \"%.*s\" of database %u %s\n",
               static_cast<int>(sizeof index.name), index.name, index.key.database, event.c_str());
}

// What the caches of one index share, whatever their models.
struct Caches::History {
  Clock::time_point codes_until;      // since its vectors outgrew the memory
  Clock::time_point cpu_until;        // since its codes outgrew the GPU
  Clock::time_point displaced_until;  // since it was pushed out, or kept out, while in use
  int64_t loads = 0;
  int64_t evictions = 0;
  std::string logged_refusal;
};

struct Caches::Cache {
  Cache(const SyncRequest& request, std::shared_ptr<History> shared)
      : description(request),
        file({request.path, strnlen(request.path, sizeof request.path)}),
        history(std::move(shared)),
        rows(request.rows) {}

  CacheState state() const {
    if (progress.clock > 0) return CACHE_LOADED;
    if (contents.index || is_leased) return CACHE_LOADING;
    return refusal.empty() ? CACHE_UNLOADED : CACHE_TOO_LARGE;
  }

  SyncProgress progress_for_reply() const {
    SyncProgress reply = progress;
    reply.form = contents.index ? contents.form : FORM_NONE;
    reply.code_bytes = contents.code_bytes;
    reply.lease = leased_at.time_since_epoch().count();
    return reply;
  }

  Memory memory_in(Form form, const Library& library, Place place = Place::usual) const {
    return library.estimate(description.shape.dimension, contents.options, form, place, rows);
  }

  bool is_successor() const { return description.key.stage != 0; }
  bool is_in_use() const { return is_leased || Clock::now() < in_use_until; }
  bool can_shrink() const { return contents.form == FORM_VECTORS && has_codes(contents.options); }

  void refuse(const std::string& reason) {
    refusal = reason;
    if (std::exchange(history->logged_refusal, reason).empty()) {
      log_event(description, "is not loaded: " + reason);
    }
  }

  // Gives the index, to be freed once the mutex is released.
  Index empty() {
    progress = {};
    is_provisional = false;
    searches = encoded_rows = 0;
    return std::exchange(contents, {}).index;
  }

  SyncRequest description;  // never changes, but for its key's stage
  HeldFile file;
  std::shared_ptr<History> history;
  int64_t rows;  // in the pages, when a sync last began
  Contents contents;
  SyncProgress progress{};
  float largest_component = 0;
  bool is_current = false;  // its model is known to be in use
  bool is_provisional = false;
  bool is_leased = false;
  std::weak_ptr<Lease> lease;
  Clock::time_point leased_at;
  Clock::time_point in_use_until;
  int64_t searches = 0;
  int64_t encoded_rows = 0;
  std::string refusal;  // why it is too large
  Clock::time_point refused_until;
};

}  // namespace searcher
