// The functions that add, change, read and encode rows, and their attributes.
#include "src/abi/boundary.hpp"
#include "src/index/index.hpp"

using namespace gpuann;

namespace {

void set_if_wanted(int64_t* out, int64_t value) {
  if (out != nullptr) *out = value;
}

// Checks the ids too, which only rows that replace none may lack.
KnownIds checked_replace(int32_t replace, const int64_t* ids, int64_t count) {
  check_range("replace", replace, GPUANN_OFF, GPUANN_ON);
  if (ids != nullptr || replace == GPUANN_ON) check_buffer("ids", ids, {count});
  return replace == GPUANN_ON ? KnownIds::replace : KnownIds::refuse;
}

void check_values(const Index& index, const int64_t* values, int64_t count) {
  if (index.attributes() == 0) refuse("the index has no attributes; create it with attributes set");
  check_not_negative("count", count);
  check_buffer("values", values, {count, index.attributes()});
}

int64_t add_encoded(Index& target, const EncodedInput& rows, const int64_t* ids,
                    const AttributeInput& attributes, int32_t replace, Call& call) {
  check_not_negative("count", rows.count);
  const KnownIds known = checked_replace(replace, ids, rows.count);
  check_buffer("lists", rows.lists, {rows.count});
  return target.add(rows, ids, attributes, known, call);
}

}  // namespace

gpuann_status gpuann_index_add(gpuann_index* index, const void* vectors, int32_t type,
                               int64_t count, const int64_t* ids, const gpuann_call_options* call,
                               gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Index& target = index_of(index);
    const Rows rows = checked_rows(kVectors, vectors, type, count, target.dimension());
    if (ids != nullptr) check_buffer("ids", ids, {count});
    target.add(rows, ids, {}, KnownIds::refuse, this_call);
  });
}

gpuann_status gpuann_index_upsert(gpuann_index* index, const void* vectors, int32_t type,
                                  int64_t count, const int64_t* ids, int64_t* replaced,
                                  const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Index& target = index_of(index);
    const Rows rows = checked_rows(kVectors, vectors, type, count, target.dimension());
    check_buffer("ids", ids, {count});
    set_if_wanted(replaced, target.add(rows, ids, {}, KnownIds::replace, this_call));
  });
}

gpuann_status gpuann_index_remove(gpuann_index* index, const int64_t* ids, int64_t count,
                                  int64_t* removed, const gpuann_call_options* call,
                                  gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Index& target = index_of(index);
    check_not_negative("count", count);
    check_buffer("ids", ids, {count});
    set_if_wanted(removed, target.remove(ids, count, this_call));
  });
}

gpuann_status gpuann_index_read(const gpuann_index* index, const int64_t* ids, int64_t count,
                                float* vectors, uint8_t* found, const gpuann_call_options* call,
                                gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    const Index& source = index_of(index);
    check_not_negative("count", count);
    check_buffer("ids", ids, {count});
    check_buffer("vectors", vectors, {count, source.dimension()});
    View(source, this_call).read(ids, count, vectors, found, this_call);
  });
}

gpuann_status gpuann_index_encode(const gpuann_index* index, const void* vectors, int32_t type,
                                  int64_t count, uint32_t* lists, uint8_t* codes, uint8_t* stored,
                                  const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    const Index& encoder = index_of(index);
    const Rows rows = checked_rows(kVectors, vectors, type, count, encoder.dimension());
    if (lists != nullptr) check_buffer("lists", lists, {count});
    View(encoder, this_call).encode(rows, lists, codes, stored, this_call);
  });
}

gpuann_status gpuann_index_add_encoded(gpuann_index* index, const uint32_t* lists,
                                       const uint8_t* codes, const uint8_t* stored, int64_t count,
                                       const int64_t* ids, int32_t replace,
                                       const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    add_encoded(index_of(index), {count, lists, codes, stored}, ids, {}, replace, this_call);
  });
}

gpuann_status gpuann_index_add_encoded_checked(gpuann_index* index, uint64_t model_fingerprint,
                                               const uint32_t* lists, const uint8_t* codes,
                                               const uint8_t* stored, int64_t count,
                                               const int64_t* ids, const int64_t* values,
                                               const uint8_t* nulls, int32_t replace,
                                               int64_t* replaced, const gpuann_call_options* call,
                                               gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Index& target = index_of(index);
    if (values != nullptr || nulls != nullptr) check_values(target, values, count);
    const EncodedInput rows{count, lists, codes, stored, model_fingerprint};
    set_if_wanted(replaced, add_encoded(target, rows, ids, {values, nulls}, replace, this_call));
  });
}

// ---- Attributes

gpuann_status gpuann_index_add_with_attributes(gpuann_index* index, const void* vectors,
                                               int32_t type, int64_t count, const int64_t* ids,
                                               const int64_t* values, const uint8_t* nulls,
                                               int32_t replace, int64_t* replaced,
                                               const gpuann_call_options* call,
                                               gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Index& target = index_of(index);
    const Rows rows = checked_rows(kVectors, vectors, type, count, target.dimension());
    const KnownIds known = checked_replace(replace, ids, count);
    check_values(target, values, count);
    set_if_wanted(replaced, target.add(rows, ids, {values, nulls}, known, this_call));
  });
}

gpuann_status gpuann_index_set_attributes(gpuann_index* index, const int64_t* ids, int64_t count,
                                          const int64_t* values, const uint8_t* nulls,
                                          uint32_t which, uint8_t* found,
                                          const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Index& target = index_of(index);
    check_values(target, values, count);
    check_buffer("ids", ids, {count});
    const uint8_t all = attribute_bits(target.attributes());
    if (which > all && which != GPUANN_ALL_ATTRIBUTES) {
      refuse("which is ", which, ", but the index has only ", target.attributes(), " attributes");
    }
    target.set_attributes(ids, count, {values, nulls}, which & all, found, this_call);
  });
}

gpuann_status gpuann_index_read_attributes(const gpuann_index* index, const int64_t* ids,
                                           int64_t count, int64_t* values, uint8_t* nulls,
                                           uint8_t* found, const gpuann_call_options* call,
                                           gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    const Index& source = index_of(index);
    check_values(source, values, count);
    check_buffer("ids", ids, {count});
    View(source, this_call).read_attributes(ids, count, values, nulls, found, this_call);
  });
}
