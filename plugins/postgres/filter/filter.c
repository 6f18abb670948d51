#include "plugins/postgres/filter/filter.h"

static void* resize(void* array, size_t bytes) {
  return array ? repalloc(array, bytes) : palloc(bytes);
}

void add_condition(Filter* filter, int attribute, int32 comparison, int64 value) {
  filter->conditions = resize(filter->conditions, (filter->count + 1) * sizeof(gpuann_condition));
  filter->conditions[filter->count++] = (gpuann_condition){attribute, comparison, value};
}

static int compare_members(const void* left, const void* right) {
  const int64 a = *(const int64*)left;
  const int64 b = *(const int64*)right;
  return (a > b) - (a < b);
}

bool add_set(Filter* filter, int attribute, int32 comparison, const int64* members, int count) {
  if (count > kMostMembers - filter->member_count) return false;
  add_condition(filter, attribute, comparison, count);
  filter->members = resize(filter->members, (filter->member_count + count) * sizeof(int64));
  int64* set = memcpy(filter->members + filter->member_count, members, count * sizeof(int64));
  qsort(set, count, sizeof(int64), compare_members);
  filter->member_count += count;
  return true;
}

/* `value` is not null. */
static bool meets(const gpuann_condition* condition, const int64* set, int64 value) {
  switch (condition->comparison) {
    case GPUANN_COMPARE_EQUAL:
      return value == condition->value;
    case GPUANN_COMPARE_NOT_EQUAL:
      return value != condition->value;
    case GPUANN_COMPARE_LESS:
      return value < condition->value;
    case GPUANN_COMPARE_LESS_OR_EQUAL:
      return value <= condition->value;
    case GPUANN_COMPARE_GREATER:
      return value > condition->value;
    case GPUANN_COMPARE_GREATER_OR_EQUAL:
      return value >= condition->value;
    case GPUANN_COMPARE_IN:
    case GPUANN_COMPARE_NOT_IN: {
      const bool is_member = condition->value > 0 &&
                             bsearch(&value, set, condition->value, sizeof value, compare_members);
      return is_member == (condition->comparison == GPUANN_COMPARE_IN);
    }
    default:
      return condition->comparison == GPUANN_COMPARE_IS_NOT_NULL;
  }
}

bool passes_filter(const Filter* filter, const Attributes* attributes) {
  const int64* set = filter->members;
  for (int i = 0; i < filter->count; ++i) {
    const gpuann_condition* each = &filter->conditions[i];
    const bool is_null = attributes->nulls >> each->attribute & 1;
    if (is_null ? each->comparison != GPUANN_COMPARE_IS_NULL
                : !meets(each, set, attributes->values[each->attribute])) {
      return false;
    }
    if (each->comparison == GPUANN_COMPARE_IN || each->comparison == GPUANN_COMPARE_NOT_IN)
      set += each->value;
  }
  return true;
}
