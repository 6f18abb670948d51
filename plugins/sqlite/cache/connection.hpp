// What one database connection keeps: its choice of device, and its tables' caches. SQLite
// disconnects every table when the schema changes, and here the caches outlast that.
#pragma once

#include <map>
#include <memory>

#include "plugins/sqlite/cache/cache.hpp"

namespace gpuann::sqlite {

struct DeviceChoice {
  std::string name = "auto";  // as gpuann_context_create takes it
  int32_t threads = 0;
};

class Connection;

// SQLite keeps one of these for each module and function, and may drop them in any order.
using SharedConnection = std::shared_ptr<Connection>;

class Connection {
 public:
  // The same one each time, since a host may load the plugin twice.
  static SharedConnection of(sqlite3* db);

  // The device is opened on first need, and shared with the connections that choose the same.
  const Context& context();
  gpuann_context_info device_info();
  void choose_device(const DeviceChoice& choice);

  // For the generation that `storage` sees.
  Cache& cache_of(VectorStorage& storage);
  void forget(const TableName& name) { caches_.erase(name); }

 private:
  struct Device;

  static std::shared_ptr<Device> open_device(const DeviceChoice& choice);
  Device& device();
  void forget_absent_tables(sqlite3* db);

  DeviceChoice choice_;
  std::shared_ptr<Device> device_;
  // On the device, and so destroyed before it.
  std::map<TableName, std::vector<std::shared_ptr<Cache>>> caches_;  // by vector column
  TableName last_checked_;                                           // by forget_absent_tables
};

}  // namespace gpuann::sqlite
