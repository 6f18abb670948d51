#include "plugins/postgres/settings.h"

#include <limits.h>

#include "utils/guc.h"

#include "plugins/postgres/options.h"

enum {
  kMostRerankFactor = 4096,
  kMostThreads = 1024,
  kDefaultHeartbeatSeconds = 120,
  kDefaultWarmSeconds = 10
};

static const double kDefaultRecall = 0.95;
static const double kLeastRecall = 0.01;

Settings settings;

static void define_number(const char* name, const char* meaning, int* value, int most,
                          GucContext context, int flags) {
  DefineCustomIntVariable(name, meaning, "0 chooses the default.", value, 0, 0, most, context,
                          flags, NULL, NULL, NULL);
}

void define_settings(void) {
  static const struct config_enum_entry kOrders[] = {
      {"relaxed_order", ORDER_RELAXED, false}, {"strict_order", ORDER_STRICT, false}, {0}};

  DefineCustomRealVariable("gpuann.recall", "Share of the nearest rows that searches should find.",
                           "1 makes them exact.", &settings.recall, kDefaultRecall, kLeastRecall, 1,
                           PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
  define_number("gpuann.probes", "Lists that the first round of a search scans.", &settings.probes,
                kMostLists, PGC_USERSET, GUC_EXPLAIN);
  define_number("gpuann.rerank_factor", "Candidates that are re-ranked for each row of a round.",
                &settings.rerank_factor, kMostRerankFactor, PGC_USERSET, GUC_EXPLAIN);
  DefineCustomEnumVariable(
      "gpuann.iterative_scan", "Whether a scan that has no LIMIT may give rows out of order.", NULL,
      &settings.order, ORDER_STRICT, kOrders, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);

  DefineCustomStringVariable("gpuann.devices", "Devices of the search process.", NULL,
                             &settings.devices, "auto", PGC_SIGHUP, 0, NULL, NULL, NULL);
  define_number("gpuann.gpu_memory", "Budget of the search process on each GPU.",
                &settings.gpu_megabytes, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB);
  define_number("gpuann.host_memory", "Budget of the search process in host memory.",
                &settings.host_megabytes, INT_MAX, PGC_SIGHUP, GUC_UNIT_MB);
  define_number("gpuann.threads", "Most threads of the search process that work on one request.",
                &settings.threads, kMostThreads, PGC_SIGHUP, 0);
  DefineCustomIntVariable("gpuann.heartbeat_timeout",
                          "Silence after which the search process is killed.", "0 waits for ever.",
                          &settings.heartbeat_seconds, kDefaultHeartbeatSeconds, 0, INT_MAX,
                          PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
  DefineCustomIntVariable(
      "gpuann.warm_interval", "Time after which a standby brings the indexes in use up to date.",
      "0 also keeps them from being loaded when the search process starts.", &settings.warm_seconds,
      kDefaultWarmSeconds, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
  MarkGUCPrefixReserved("gpuann");
}
