#include "judge_store/facts.h"

#include <algorithm>

#include "judge_store/bytes.h"

namespace kjudge {
namespace {

template <typename Archive>
constexpr bool kReads = std::is_same_v<Archive, ByteReader&>;

constexpr bool IsWellDeclared(const RecordKind& kind) {
  return kind.number > 0 &&
         std::ranges::count(kRecordKinds, kind.number, &RecordKind::number) == 1 &&
         kind.first_format <= kStoreFormat &&
         (kind.indexing == Indexing::kTable || kind.evict_above == 0);
}
static_assert(std::ranges::all_of(kRecordKinds, IsWellDeclared));

bool AllKnown(const DTypes& dtypes) {
  return std::ranges::all_of(
      dtypes, [](DType dtype) { return dtype >= DType::kF64 && dtype <= DType::kBool; });
}

std::shared_ptr<const Catalogue> SharedIfValid(absl::StatusOr<Catalogue> catalogue) {
  return catalogue.ok() ? std::make_shared<const Catalogue>(*std::move(catalogue)) : nullptr;
}

}  // namespace

// NOLINTBEGIN(misc-use-anonymous-namespace): argument-dependent lookup would not find them there.
// These lists are the stored format, so a change to one needs a new kStoreFormat.

static void Fields(auto& io, ImplId& id) {
  io(id.backend, id.op, id.dtypes, id.kernel_source, id.kernel_revision_hash);
  io.Require(AllKnown(id.dtypes));
}

static void Fields(auto& io, DeclaredVariant& variant) { io(variant.name, variant.revision); }

static void Fields(auto& io, JobTally::Refusal& r) { io(r.problem, r.name, r.reason); }

static void Fields(auto& io, DeviceClass& c) {
  io(c.backend, c.model, c.architecture, c.cache_bytes, c.multiprocessors, c.driver);
}

static void Fields(auto& io, DeviceRates& r) {
  io(r.threads, r.flops_per_ns, r.cached_bytes_per_ns, r.bytes_per_ns, r.peak_bytes_per_ns,
     r.strided_bytes_per_ns, r.fork_ns, r.transfer_latency_ns, r.transfer_bytes_per_ns,
     r.contended);
}

static void Fields(auto& io, ShapeLimit& limit) { io(limit.extent, limit.least, limit.most); }

static void Fields(auto& io, LayoutLimit& limit) {
  io(limit.input, limit.layout, limit.align_bytes, limit.copy_allowed);
}

static void Fields(auto& io, KernelInfo& k) {
  io(k.id, k.name, k.shape_limits, k.layout_limits, k.cost.compute_efficiency,
     k.cost.memory_efficiency, k.cost.call_ns, k.cost.piece_ns, k.threads, k.workspace_bytes,
     k.error_bound, k.bit_stable, k.reduced_precision);
}

static void Fields(auto& io, Measurement& m) {
  io(m.median_ns, m.spread_ns, m.layout_ns, m.anchor_ns, m.unix_seconds, m.run, m.error, m.samples,
     m.protocol, m.retakes, m.contended, m.failure, m.reason);
}

static void Fields(auto& io, VariantVerdict& v) {
  io(v.variant, v.ruling, v.reason);
  io.Require(v.ruling <= Ruling::kFailed);
}

// NOLINTEND(misc-use-anonymous-namespace)

// Only a found kernel's has a name, which comes last.
void RecordTraits<KeyedMeasurement>::Value(auto& io, KeyedMeasurement& f) {
  io(f.anchor, f.value);
  if (!io.HasTail(!f.value.found_name.empty())) return;
  io(f.value.found_name);
  io.Require(!f.value.found_name.empty());
}

// The first check's records have no value.
void EdgeCheck::Value(auto& io, EdgeCheck& f) {
  if (io.HasTail(f.check_version != 1)) {
    io(f.check_version);
  } else if constexpr (kReads<decltype(io)>) {
    f.check_version = 1;
  }
}

void StoredDeclaration::Value(auto& io, StoredDeclaration& f) {
  Declaration& d = f.declaration;
  io(d.device_class, d.dtypes, d.source, d.threads, d.variants);
  if constexpr (kReads<decltype(io)>) {
    if (io.Complete() && AllKnown(d.dtypes)) f.catalogue = SharedIfValid(CatalogueOf(d));
    io.Require(f.catalogue != nullptr);
  }
}

void StoredCatalogue::Value(auto& io, StoredCatalogue& f) {
  if constexpr (kReads<decltype(io)>) {
    DeviceClass device_class;
    DeviceRates rates;
    std::vector<KernelInfo> kernels;
    io(f.from_worker, device_class, rates, kernels);
    if (!io.Complete()) return;
    f.catalogue =
        SharedIfValid(Catalogue::From(std::move(device_class), rates, std::move(kernels)));
    io.Require(f.catalogue != nullptr);
  } else {
    io(f.from_worker, f.catalogue->device_class(), f.catalogue->rates(), f.catalogue->kernels());
  }
}

Record Encode(const Change& change) {
  const auto encode = [&change]<typename Kind>(Kind& fact) {
    ByteWriter key;
    std::apply(key, RecordTraits<Kind>::Key(fact));
    Record record{RecordType{RecordTraits<Kind>::kKind.number}, key.Take()};
    if (change.erase) return record;
    ByteWriter value;
    RecordTraits<Kind>::Value(value, fact);
    record.value = value.Take();
    return record;
  };
  return std::visit(encode, const_cast<Fact&>(change.fact));  // A ByteWriter only reads.
}

absl::StatusOr<Change> Decode(const Record& record) {
  Change change{.erase = !record.value};
  bool whole = false;
  ForEachRecordType([&]<typename Kind> {
    if (record.type != RecordType{RecordTraits<Kind>::kKind.number}) return;
    Kind& fact = change.fact.emplace<Kind>();
    ByteReader key(record.key);
    std::apply(key, RecordTraits<Kind>::Key(fact));
    ByteReader value(record.value ? absl::string_view(*record.value) : "");
    if (record.value) RecordTraits<Kind>::Value(value, fact);
    whole = key.Complete() && value.Complete();
  });
  if (!whole) {
    return Error(absl::StatusCode::kDataLoss, "the store is damaged: a record of type ",
                 static_cast<int>(record.type), " cannot be read");
  }
  return change;
}

}  // namespace kjudge
