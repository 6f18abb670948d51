// The scalar functions.
#include <array>

#include "plugins/sqlite/query/modules.hpp"
#include "plugins/sqlite/table/open_table.hpp"
#include "plugins/sqlite/table/values.hpp"

namespace gpuann::sqlite {
namespace {

using Text = std::optional<std::string>;

Connection& connection_of(sqlite3_context* context) {
  return **static_cast<SharedConnection*>(sqlite3_user_data(context));
}

Text version(sqlite3_context*, Values) { return api().version(); }

Text device(sqlite3_context* context, Values) {
  return connection_of(context).device_info().devices;
}

Text set_device(sqlite3_context* context, Values values) {
  if (sqlite3_value_type(values[0]) != SQLITE_TEXT) refuse("the name of the device must be text");
  DeviceChoice choice{.name = std::string(text_of(values[0]))};
  if (values.size() > 1) {
    choice.threads = static_cast<int32_t>(read_integer(values[1], "threads", 0, INT32_MAX));
  }
  connection_of(context).choose_device(choice);
  return device(context, {});
}

Text info(sqlite3_context* context, Values values) {
  sqlite3_value* schema = values.size() > 1 ? values[1] : nullptr;
  const OpenTable table(sqlite3_context_db_handle(context), values[0], schema);
  return table->describe(table.vector_column(values.size() > 2 ? values[2] : nullptr));
}

Text to_json(sqlite3_context*, Values values) {
  return is_given(values[0]) ? Text(vector_to_json(values[0])) : std::nullopt;
}

template <Text (*kFunction)(sqlite3_context*, Values)>
void give_answer(sqlite3_context* context, Values values) {
  if (const Text result = kFunction(context, values)) give_text(context, *result);
}

template <Text (*kFunction)(sqlite3_context*, Values)>
constexpr auto kAnswer = call_guarded<give_answer<kFunction>>;

constexpr int kPure = SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS;

constexpr auto kFunctions = std::to_array<Function>({
    {"gpuann_version", 0, SQLITE_INNOCUOUS, kAnswer<version>},
    {"gpuann_device", 0, 0, kAnswer<device>},
    {"gpuann_set_device", 1, SQLITE_DIRECTONLY, kAnswer<set_device>},
    {"gpuann_set_device", 2, SQLITE_DIRECTONLY, kAnswer<set_device>},
    {"gpuann_info", 1, SQLITE_DIRECTONLY, kAnswer<info>},
    {"gpuann_info", 2, SQLITE_DIRECTONLY, kAnswer<info>},
    {"gpuann_info", 3, SQLITE_DIRECTONLY, kAnswer<info>},
    {"gpuann_to_json", 1, kPure | SQLITE_SUBTYPE, kAnswer<to_json>},
});

}  // namespace

std::span<const Function> scalar_functions() { return kFunctions; }

}  // namespace gpuann::sqlite
