#include "src/format/native.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "src/base/error.hpp"
#include "src/base/integers.hpp"
#include "src/codec/encoded_rows.hpp"
#include "src/ivf/training.hpp"

namespace gpuann::native {
namespace {

constexpr uint64_t kVersion = 1;

struct Header {
  std::array<char, 8> magic = {'\x89', 'G', 'P', 'U', 'A', 'N', 'N', '\n'};
  uint64_t version = kVersion;
  uint64_t body_size = 0;
};
static_assert(sizeof(Header) == 24);
static_assert(Header{}.magic[0] == kFirstTag[0] && Header{}.magic[3] == kFirstTag[3]);

constexpr uint64_t kChecksumBytes = sizeof(uint64_t);

constexpr std::string_view kOptionsTag = "OPTS";
constexpr std::string_view kRecallTag = "rcll";
constexpr std::string_view kChosenTag = "chsn";
constexpr std::string_view kModelTag = "MODL";
constexpr std::string_view kSpreadsTag = "sprd";
constexpr std::string_view kBaselineTag = "drft";
constexpr std::string_view kRowsTag = "ROWS";
constexpr std::array kKnownTags = {kOptionsTag, kRecallTag,   kChosenTag, kModelTag,
                                   kSpreadsTag, kBaselineTag, kRowsTag};

// The 32-bit options of release 1.0, in the file's order.
constexpr std::array kSavedOptions = {
    &Settings::kind,
    &Settings::metric,
    &Settings::lists,
    &Settings::subquantizers,
    &Settings::bits,
    &Settings::refine,
    &Settings::vector_type,
    &Settings::probes,
    &Settings::rerank,
    &Settings::scoring_type,
    &Settings::precomputed_terms,
    &Settings::id_storage,
    &Settings::vector_storage,
    &Settings::distribution,
    &Settings::rotation,
};

// These follow the seed, as far as the last that is not 0.
constexpr std::array kLaterOptions = {&Settings::components, &Settings::second_list,
                                      &Settings::attributes};

// What a file means if it has no section for the recall. Probes that nobody chose are saved as the
// default for the lists, which therefore must not change.
double implied_recall(const Settings& saved) {
  constexpr double kImpliedRecall = 0.95;  // whatever the default for new indexes becomes
  return !is_flat(saved) && saved.probes == default_probes(saved.lists) ? kImpliedRecall : 0;
}

uint64_t row_bytes(const Model& model, const Settings& settings) {
  const uint64_t attributes =
      settings.attributes == 0 ? 0 : 1 + settings.attributes * sizeof(int64_t);
  return sizeof(int64_t) + model.code_bytes() + model.vector_bytes() + attributes;
}

// ---- Writing the body

// `contents` runs twice: once to measure it, and once to write it.
template <class Contents>
void write_section(Writer& out, std::string_view tag, const Contents& contents) {
  Writer measure;
  contents(measure);
  out.tag(tag);
  out.put<uint64_t>(measure.position());
  contents(out);
}

static_assert(sizeof(gpuann_index_options) ==
                  sizeof(int32_t) * (2 + kSavedOptions.size() + kLaterOptions.size()) +
                      3 * sizeof(int64_t),
              "a new option must be saved too, as docs/file-format.md describes");

void write_options(Writer& out, int32_t dimension, Settings settings) {
  out.put<int32_t>(dimension);
  for (const auto option : kSavedOptions) out.put<int32_t>(settings.*option);
  out.put<int64_t>(settings.expected_rows);
  out.put<uint64_t>(settings.seed);

  // Where off is the default it is left out, so that release 1.0 can read the file.
  if (settings.kind != GPUANN_KIND_AUTO && settings.second_list == GPUANN_OFF)
    settings.second_list = 0;
  std::span<int32_t gpuann_index_options::*const> later = kLaterOptions;
  while (!later.empty() && settings.*later.back() == 0) later = later.first(later.size() - 1);
  for (const auto option : later) out.put<int32_t>(settings.*option);
}

void write_transforms(Writer& out, const std::vector<Transform>& transforms) {
  out.put<int32_t>(static_cast<int32_t>(transforms.size()));
  for (const Transform& transform : transforms) {
    out.put<int32_t>(transform.inputs);
    out.put<int32_t>(transform.outputs);
    out.put<bool>(!transform.matrix.empty());
    out.put<bool>(!transform.bias.empty());
    out.array(transform.matrix);
    out.array(transform.bias);
  }
}

void write_model(Writer& out, const Model& model) {
  write_transforms(out, model.transforms);
  out.put<bool>(model.ivf.has_value());
  if (!model.ivf) return;
  write_transforms(out, model.ivf->transforms);
  out.put<bool>(model.ivf->probes_by_product);
  out.put<bool>(model.ivf->by_residual);
  out.array(model.ivf->centroids);
  model.codec->write(out);
}

void write_rows(Writer& out, const Snapshot& snapshot, const Model& model, Call& call) {
  for (int32_t list = 0; list < model.lists(); ++list) out.put<uint64_t>(snapshot.list_rows(list));
  if (out.measuring()) return out.count(snapshot.rows() * row_bytes(model, snapshot.settings()));
  RowCursor rows(snapshot, call);
  for (int64_t row = 0; row < snapshot.rows(); ++row) {
    out.put<int64_t>(rows.next_id());
    out.write(std::as_bytes(rows.next_code()));
    out.write(std::as_bytes(rows.next_vector()));
    out.write(std::as_bytes(rows.next_nulls()));
    out.write(std::as_bytes(rows.next_values()));
  }
}

// ---- Reading the body

template <class... Parts>
[[noreturn]] void too_new(const Parts&... parts) {
  fail(GPUANN_UNAVAILABLE, "the index needs a newer gpuann: ", parts...);
}

// Steps through the sections that this library knows, and over the optional ones of later ones.
class Sections {
 public:
  explicit Sections(Reader& in) : in_(in) { advance(); }

  bool at_end() const { return tag_.empty(); }
  bool is_at(std::string_view tag) const { return tag_ == tag; }
  uint64_t unread() const { return end_ > in_.position() ? end_ - in_.position() : 0; }

  void require(std::string_view tag) const {
    if (tag_ != tag) corrupt("section ", quoted_tag(tag), " is missing or out of order");
  }

  void advance() {
    if (in_.position() != end_) corrupt("section ", quoted_tag(tag_), " has the wrong length");
    while (in_.remaining() > 0) {
      tag_ = in_.tag();
      const auto length = in_.get<uint64_t>();
      in_.expect(length, 1, "a section");
      end_ = in_.position() + length;
      if (std::ranges::count(kKnownTags, tag_) != 0) return;
      if (tag_[0] < 'a' || tag_[0] > 'z') too_new("it has a section ", quoted_tag(tag_));
      in_.skip(length, 1, "a section");
    }
    tag_.clear();
  }

 private:
  Reader& in_;
  std::string tag_;
  uint64_t end_ = 0;
};

int32_t read_checked(Reader& in, const char* what, int32_t low, int32_t high) {
  return checked(what, in.get<int32_t>(), low, high);
}

Settings read_options(Reader& in, Sections& sections) {
  Settings options{};
  for (const auto option : kSavedOptions) options.*option = in.get<int32_t>();
  options.expected_rows = in.get<int64_t>();
  options.seed = in.get<uint64_t>();
  for (const auto option : kLaterOptions) {
    if (sections.unread() >= sizeof(int32_t)) options.*option = in.get<int32_t>();
  }
  while (sections.unread() > 0) {
    if (in.get<uint8_t>() != 0) too_new("it sets an option that this one does not know");
  }
  sections.advance();
  options.recall = implied_recall(options);
  if (sections.is_at(kRecallTag)) {
    options.recall = in.get<double>();
    sections.advance();
  }
  if (sections.is_at(kChosenTag)) {
    options.chosen = in.get<uint64_t>();
    sections.advance();
  }
  return options;
}

// The checksums have held, so an option out of range is taken for one that a later release allows.
Settings settings_from(int32_t dimension, const Settings& saved) {
  Settings settings{};
  try {
    check_range("dimension", dimension, 1, kMaxDimension);
    settings = resolve_settings(kMaxDimension, saved);
    settings.chosen = saved.chosen;
  } catch (const Error& error) {
    too_new(error.what());
  }
  // Defaults may change from one release to the next, and the layout must not.
  if (settings.subquantizers != saved.subquantizers || settings.bits != saved.bits ||
      settings.components != saved.components) {
    corrupt("its sub-quantizers, components and bits do not suit its kind");
  }
  return settings;
}

std::vector<Transform> read_transforms(Reader& in) {
  std::vector<Transform> transforms(
      read_checked(in, "the number of transforms", 0, kMaxTransforms));
  for (Transform& transform : transforms) {
    transform.inputs = read_checked(in, "a transform's input dimension", 1, kMaxDimension);
    transform.outputs = read_checked(in, "a transform's output dimension", 1, kMaxDimension);
    const uint64_t outputs = transform.outputs;
    const bool has_matrix = in.flag("the flag for a matrix");
    const bool has_bias = in.flag("the flag for a bias");
    if (has_matrix) transform.matrix = in.array<float>(outputs * transform.inputs, "a matrix");
    if (has_bias) transform.bias = in.array<float>(outputs, "a bias");
  }
  return transforms;
}

void read_ivf(Reader& in, const Settings& settings, Model& model) {
  Ivf& ivf = model.ivf.emplace();
  ivf.transforms = read_transforms(in);
  ivf.dimension = ivf.transforms.empty() ? model.stored_dimension() : ivf.transforms.back().outputs;
  codec_kind_of(settings).check_saved(ivf.dimension, settings);
  ivf.lists = checked("the number of lists", settings.lists, 1, kMaxLists);
  ivf.spills = spills(settings);
  ivf.probes_by_product = in.flag("the flag for probing by product");
  ivf.by_residual = in.flag("the flag for residuals");
  const bool plain = model.transforms.empty() && ivf.transforms.empty() && ivf.by_residual &&
                     ivf.probes_by_product == traits_of(model.metric).inner_product;
  if (!plain && settings.kind != GPUANN_KIND_IVF_PQ) {
    corrupt("scalar codes must be of residuals, with no transform, and be probed by their metric");
  }
  ivf.centroids = in.array<float>(int64_t{ivf.lists} * ivf.dimension, "the centroids");
  model.codec = codec_kind_of(settings).read(in, ivf.dimension, settings);
}

std::shared_ptr<const Model> read_model(Reader& in, Sections& sections, int32_t dimension,
                                        const Settings& settings) {
  sections.require(kModelTag);
  auto model = std::make_shared<Model>(untrained_model(dimension, settings));
  model->transforms = read_transforms(in);
  if (in.flag("the flag for a quantizer")) {
    if (is_flat(settings)) corrupt("it is flat, and has a quantizer");
    read_ivf(in, settings, *model);
  } else if (!is_flat(settings)) {
    if (!model->transforms.empty()) corrupt("it is untrained, and has transforms");
    codec_kind_of(settings).check_saved(dimension, settings);
  }
  sections.advance();
  if (model->ivf && sections.is_at(kSpreadsTag)) {
    model->ivf->spreads = in.array<float>(model->lists(), "the spreads of the lists");
    sections.advance();
  }
  if (model->ivf && sections.is_at(kBaselineTag)) {
    model->ivf->baseline = {in.get<double>(), in.get<double>()};
    sections.advance();
  }
  check_model(*model);
  return model;
}

// The lists must fill the rest of the section exactly.
std::vector<uint64_t> read_list_sizes(Reader& in, const Sections& sections, const Model& model,
                                      uint64_t row_bytes) {
  std::vector<uint64_t> sizes = in.array<uint64_t>(model.lists(), "the sizes of the lists");
  uint64_t unclaimed = sections.unread();
  for (const uint64_t size : sizes) {
    if (size > unclaimed / row_bytes) {
      corrupt("a list claims ", size, " rows, and only ", unclaimed, " bytes remain");
    }
    unclaimed -= size * row_bytes;
  }
  if (unclaimed != 0) corrupt(unclaimed, " bytes of its rows belong to no list");
  return sizes;
}

void read_rows(Reader& in, const Settings& saved, const std::vector<uint64_t>& list_sizes,
               RowLoader& loader) {
  for (uint32_t list = 0; list < list_sizes.size(); ++list) {
    for (uint64_t slot = 0; slot < list_sizes[list]; ++slot) {
      const auto id = in.get<int64_t>();
      if (saved.id_storage == GPUANN_IDS_DEVICE_32 && id > UINT32_MAX) {
        corrupt("it was saved with 32-bit ids, and holds id ", id);
      }
      in.read(std::as_writable_bytes(loader.code()));
      in.read(std::as_writable_bytes(loader.vector()));
      in.read(std::as_writable_bytes(loader.nulls()));
      in.read(std::as_writable_bytes(loader.values()));
      loader.add(list, id);
    }
  }
}

}  // namespace

uint64_t file_size(uint64_t body_size) {
  return sizeof(Header) + body_size + (1 + ceil_div(body_size, kBlockBytes)) * kChecksumBytes;
}

ChecksumSink::ChecksumSink(Sink& file, uint64_t body_size) : file_(file) {
  const Header header{.body_size = body_size};
  write(std::as_bytes(std::span(&header, 1)));
}

void ChecksumSink::write(std::span<const std::byte> block) {
  hasher_.add(block);
  const uint64_t checksum = hasher_.value();
  file_.write(block);
  file_.write(std::as_bytes(std::span(&checksum, 1)));
}

VerifyingSource::VerifyingSource(Source& file, uint64_t size) : file_(file) {
  if (size < file_size(0)) corrupt("it is cut short, to ", size, " bytes");
  Header header;
  const auto bytes = std::as_writable_bytes(std::span(&header, 1));
  file_.read(bytes.subspan(kFirstTag.size()));
  verify(bytes);
  if (header.magic != Header{}.magic || header.version == 0) corrupt("its header is not valid");
  if (header.version > kVersion) {
    fail(GPUANN_UNAVAILABLE, "the index has format version ", header.version,
         ", and needs a newer gpuann: this one reads up to version ", kVersion);
  }
  body_size_ = header.body_size;
  if (body_size_ > INT64_MAX) corrupt("its header claims ", body_size_, " bytes");
  if (file_size(body_size_) != size) {
    corrupt(size < file_size(body_size_) ? "it is cut short" : "something follows its end",
            ": it has ", size, " bytes, and was saved with ", file_size(body_size_));
  }
}

void VerifyingSource::read(std::span<std::byte> block) {
  file_.read(block);
  verify(block);
}

void VerifyingSource::verify(std::span<const std::byte> block) {
  uint64_t saved = 0;
  file_.read(std::as_writable_bytes(std::span(&saved, 1)));
  hasher_.add(block);
  const uint64_t end = position_ + block.size() + kChecksumBytes;
  if (saved != hasher_.value())
    corrupt("bytes ", position_, " to ", end - 1, " fail their checksum");
  position_ = end;
}

void write_body(Writer& out, const Snapshot& snapshot, Call& call) {
  write_section(out, kOptionsTag,
                [&](Writer& to) { write_options(to, snapshot.dimension(), snapshot.settings()); });
  if (const double recall = snapshot.settings().recall;
      recall != implied_recall(snapshot.settings())) {
    write_section(out, kRecallTag, [&](Writer& to) { to.put<double>(recall); });
  }
  if (const uint64_t chosen = snapshot.settings().chosen; chosen != 0) {
    write_section(out, kChosenTag, [&](Writer& to) { to.put<uint64_t>(chosen); });
  }
  const std::shared_ptr<const Model> model = snapshot.model();
  if (!model) return;
  write_section(out, kModelTag, [&](Writer& to) { write_model(to, *model); });
  if (model->ivf && !model->ivf->spreads.empty()) {
    write_section(out, kSpreadsTag, [&](Writer& to) { to.array(model->ivf->spreads); });
  }
  if (model->ivf && model->ivf->baseline.imbalance != 0) {
    write_section(out, kBaselineTag, [&](Writer& to) {
      to.put<double>(model->ivf->baseline.imbalance);
      to.put<double>(model->ivf->baseline.error);
    });
  }
  write_section(out, kRowsTag, [&](Writer& to) { write_rows(to, snapshot, *model, call); });
}

std::unique_ptr<Index> read_body(Reader& in, std::shared_ptr<Context> context,
                                 const gpuann_index_options& overrides, Call& call) {
  Sections sections(in);
  sections.require(kOptionsTag);
  const int32_t dimension = read_checked(in, "the dimension", 1, INT32_MAX);
  const Settings saved = settings_from(dimension, read_options(in, sections));
  const Settings settings = with_overrides(saved, overrides);
  if (sections.at_end() && !is_flat(saved)) {
    codec_kind_of(saved).check_saved(dimension, saved);
    return std::make_unique<Index>(std::move(context), dimension, settings, nullptr);
  }

  const std::shared_ptr<const Model> model = read_model(in, sections, dimension, saved);
  sections.require(kRowsTag);
  const std::vector<uint64_t> list_sizes =
      read_list_sizes(in, sections, *model, row_bytes(*model, saved));
  auto index = std::make_unique<Index>(std::move(context), dimension, settings, model);
  RowLoader loader(*index, *model, sections.unread() / row_bytes(*model, saved), call);
  read_rows(in, saved, list_sizes, loader);
  sections.advance();
  if (!sections.at_end()) corrupt("a section is repeated after the rows");
  return index;
}

}  // namespace gpuann::native
