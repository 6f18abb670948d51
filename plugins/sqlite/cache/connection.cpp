#include "plugins/sqlite/cache/connection.hpp"

#include "plugins/sqlite/cache/sharing.hpp"

namespace gpuann::sqlite {

struct Connection::Device {
  explicit Device(const DeviceChoice& choice)
      : context(create_context(choice.name, choice.threads)) {}

  const pid_t process = getpid();
  const Context context;
  Pool<std::pair<std::string, CacheKey>, Cache> caches;  // by file and key
};

std::shared_ptr<Connection::Device> Connection::open_device(const DeviceChoice& choice) {
  using Devices = Pool<std::pair<std::string, int32_t>, Device>;
  return of_this_process<Devices>().find_or_make({choice.name, choice.threads}, choice);
}

SharedConnection Connection::of(sqlite3* db) {
  return of_this_process<Pool<sqlite3*, Connection>>().find_or_make(db);
}

Connection::Device& Connection::device() {
  if (!device_ || device_->process != getpid()) choose_device(choice_);
  return *device_;
}

const Context& Connection::context() { return device().context; }

gpuann_context_info Connection::device_info() {
  auto info = sized<gpuann_context_info>();
  call(&gpuann_api::context_get_info, context().get(), &info);
  return info;
}

void Connection::choose_device(const DeviceChoice& choice) {
  std::shared_ptr<Device> chosen = open_device(choice);
  choice_ = choice;
  if (chosen != device_) caches_.clear();
  device_ = std::move(chosen);
}

// Nothing tells a connection that another has dropped a table, or that a rollback has undone one.
// Each call checks the next few in turn, since checking all would make opening many tables
// quadratic.
void Connection::forget_absent_tables(sqlite3* db) {
  constexpr size_t kTablesPerCall = 8;
  for (size_t left = std::min(kTablesPerCall, caches_.size()); left > 0; --left) {
    auto next = caches_.upper_bound(last_checked_);
    if (next == caches_.end()) next = caches_.begin();
    last_checked_ = next->first;
    const auto& [schema, table] = last_checked_;
    const int code = sqlite3_table_column_metadata(db, schema.c_str(), table.c_str(), nullptr,
                                                   nullptr, nullptr, nullptr, nullptr, nullptr);
    if (code != SQLITE_OK) caches_.erase(next);
  }
}

Cache& Connection::cache_of(VectorStorage& vectors) {
  const Storage& storage = vectors.table();
  const VectorColumn& column = vectors.column();
  const size_t number = vectors.number();
  const CacheKey key{vectors.info().generation, column.element, column.dimension,
                     column.options.metric, column.options.attributes};
  Device& home = device();
  if (const auto held = caches_.find(storage.name()); held != caches_.end()) {
    Cache* cache = number < held->second.size() ? held->second[number].get() : nullptr;
    if (cache != nullptr && cache->key() == key) return *cache;
  }

  // Copies of a database have the same generation but part ways, so each file has its own cache.
  const char* file = sqlite3_db_filename(storage.db(), storage.name().schema.c_str());
  const bool has_file = file != nullptr && *file != '\0';
  const auto cache = has_file ? home.caches.find_or_make({file, key}, home.context, key)
                              : std::make_shared<Cache>(home.context, key);
  forget_absent_tables(storage.db());
  std::vector<std::shared_ptr<Cache>>& of_table = caches_[storage.name()];
  of_table.resize(storage.definition().vectors.size());
  of_table[number] = cache;
  return *cache;
}

}  // namespace gpuann::sqlite
