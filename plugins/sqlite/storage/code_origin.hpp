// Whether a stored code was made under a given model. Under any other it stands for a wrong vector.
//
// Each code is stored with a tag, made from its model's fingerprint, in the high half of its
// `list`. Format 1 allows a tag of 0, for a code of unknown origin, and readers that look only at
// the low half. So every release can write the table, and none leaves a tag that is untrue.
#pragma once

#include "plugins/sqlite/storage/vector_storage.hpp"

namespace gpuann::sqlite {

// Never 0, and below 2^31.
uint32_t tag_of(const gpuann_index_info& model);

class CodeOrigin {
 public:
  // The index has the table's model, and must outlive this.
  explicit CodeOrigin(const Index& index);

  // Whether the row has a code that the model can use. One that no model could have given is
  // damage.
  bool is_native(VectorStorage& storage, const StoredRow& row);

 private:
  bool are_untagged_codes_native(VectorStorage& storage) const;

  const Index& index_;
  const IndexFacts model_;
  std::optional<bool> trusts_untagged_;  // decided at the first such code
};

}  // namespace gpuann::sqlite
