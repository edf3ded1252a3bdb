#include "judge_store/facts.h"

#include <algorithm>

#include "judge_store/bytes.h"

namespace kjudge {

// NOLINTBEGIN(misc-use-anonymous-namespace): argument-dependent lookup would not find them there.
// These lists are the stored format. Changing one needs a migration: see sqlite/migrations.h.

static bool AllKnown(const DTypes& dtypes) {
  return std::ranges::all_of(
      dtypes, [](DType dtype) { return dtype >= DType::kF64 && dtype <= DType::kBool; });
}

template <typename Archive>
static void Fields(Archive& io, ImplId& id) {
  io(id.backend, id.op, id.dtypes, id.kernel_source, id.kernel_revision_hash);
  if constexpr (std::is_same_v<Archive, ByteReader>) {
    if (!AllKnown(id.dtypes)) io.Fail();
  }
}

template <typename Archive>
static void Fields(Archive& io, DeclaredVariant& variant) {
  io(variant.name, variant.revision);
}

template <typename Archive>
static void Fields(Archive& io, DeviceClass& c) {
  io(c.backend, c.model, c.architecture, c.cache_bytes, c.multiprocessors, c.driver);
}

template <typename Archive>
static void Fields(Archive& io, DeviceRates& r) {
  io(r.threads, r.flops_per_ns, r.cached_bytes_per_ns, r.bytes_per_ns, r.peak_bytes_per_ns,
     r.strided_bytes_per_ns, r.fork_ns, r.transfer_latency_ns, r.transfer_bytes_per_ns,
     r.contended);
}

template <typename Archive>
static void Fields(Archive& io, ShapeLimit& limit) {
  io(limit.extent, limit.least, limit.most);
}

template <typename Archive>
static void Fields(Archive& io, LayoutLimit& limit) {
  io(limit.input, limit.layout, limit.align_bytes, limit.copy_allowed);
}

template <typename Archive>
static void Fields(Archive& io, KernelInfo& k) {
  io(k.id, k.name, k.shape_limits, k.layout_limits, k.cost.compute_efficiency,
     k.cost.memory_efficiency, k.cost.call_ns, k.cost.piece_ns, k.threads, k.workspace_bytes,
     k.error_bound, k.bit_stable, k.reduced_precision);
}

template <typename Archive>
static void Fields(Archive& io, Measurement& m) {
  io(m.median_ns, m.spread_ns, m.layout_ns, m.anchor_ns, m.unix_seconds, m.run, m.error, m.samples,
     m.protocol, m.retakes, m.contended, m.failure, m.reason);
}

template <typename Archive>
static void Fields(Archive& io, VariantVerdict& v) {
  io(v.variant, v.ruling, v.reason);
  if constexpr (std::is_same_v<Archive, ByteReader>) {
    if (v.ruling > Ruling::kFailed) io.Fail();
  }
}

// NOLINTEND(misc-use-anonymous-namespace)

namespace {

void KeyFields(auto& io, StoredCatalogue& f) { io(f.device_class, f.id); }
void KeyFields(auto& io, KeyedMeasurement& f) {
  io(f.device_class, f.problem, f.kernel, f.value.host);
}
void KeyFields(auto& io, EdgeCheck& f) { io(f.device_class, f.kernel); }
void KeyFields(auto& io, Quarantine& f) { io(f.kernel, f.host); }
void KeyFields(auto& io, Ban& f) { io(f.op, f.name); }
void KeyFields(auto& io, Pin& f) { io(f.problem); }
void KeyFields(auto& io, StoredDeclaration& f) { io(f.declaration.op, f.id); }
void KeyFields(auto& io, LostLease& f) { io(f.device_class, f.problem, f.kernel); }
void KeyFields(auto& io, Job& f) { io(f.name); }
void KeyFields(auto& io, JobVariants& f) { io(f.job, f.epoch, f.op); }
void KeyFields(auto& io, JobPick& f) {
  io(f.job, f.key.epoch, f.key.problem, f.key.hardware, f.key.requirements);
}
void KeyFields(auto& io, UntimedPick& f) { io(f.device_class, f.problem, f.kernel); }
void KeyFields(auto& io, RetimeOrder& f) { io(f.device_class, f.problem); }
void KeyFields(auto& io, TunableLine& f) { io(f.device_class, f.op, f.parameters, f.host); }
void KeyFields(auto& io, Usage& f) { io(f.counter, f.device_class, f.problem, f.kernel); }
void KeyFields(auto& io, Verdicts& f) { io(f.device_class, f.problem, f.context); }
void KeyFields(auto& io, Incumbent& f) { io(f.device_class, f.problem); }
void KeyFields(auto& io, Acquittal& f) { io(f.kernel, f.host); }

// The name comes last, and only for a found kernel, so records of earlier versions read alike.
void ValueFields(ByteWriter& io, KeyedMeasurement& f) {
  io(f.anchor, f.value);
  if (!f.value.found_name.empty()) io(f.value.found_name);
}
void ValueFields(ByteReader& io, KeyedMeasurement& f) {
  io(f.anchor, f.value);
  if (io.Complete()) return;
  io(f.value.found_name);
  if (f.value.found_name.empty()) io.Fail();
}
// The first check's records have no value.
void ValueFields(ByteWriter& io, EdgeCheck& f) {
  if (f.check_version != 1) io(f.check_version);
}
void ValueFields(ByteReader& io, EdgeCheck& f) {
  f.check_version = 1;
  if (!io.Complete()) io(f.check_version);
}
void ValueFields(auto& io, Quarantine& f) { io(f.reason); }
void ValueFields(auto& /*io*/, Ban& /*f*/) {}
void ValueFields(auto& io, Pin& f) { io(f.name); }
void ValueFields(auto& /*io*/, LostLease& /*f*/) {}
void ValueFields(auto& io, Job& f) { io(f.threads, f.created_unix_seconds, f.used_unix_seconds); }
void ValueFields(auto& io, JobVariants& f) { io(f.variants); }
void ValueFields(auto& io, JobPick& f) { io(f.kernel, f.name, f.spellings); }
void ValueFields(auto& io, UntimedPick& f) { io(f.reference, f.host); }
void ValueFields(auto& /*io*/, RetimeOrder& /*f*/) {}
void ValueFields(auto& io, TunableLine& f) { io(f.result, f.position); }
void ValueFields(auto& io, Usage& f) { io(f.count, f.host); }
void ValueFields(auto& io, Verdicts& f) { io(f.by_variant, f.host); }
void ValueFields(auto& io, Incumbent& f) { io(f.kernel); }
void ValueFields(auto& /*io*/, Acquittal& /*f*/) {}

template <typename Archive>
void ValueFields(Archive& io, StoredDeclaration& f) {
  Declaration& d = f.declaration;
  io(d.device_class, d.dtypes, d.source, d.threads, d.variants);
  if constexpr (std::is_same_v<Archive, ByteReader>) {
    if (io.Complete() && AllKnown(d.dtypes)) {
      absl::StatusOr<Catalogue> catalogue = CatalogueOf(d);
      if (catalogue.ok()) f.catalogue = std::make_shared<const Catalogue>(*std::move(catalogue));
    }
    if (f.catalogue == nullptr) io.Fail();
  }
}

void ValueFields(ByteWriter& io, StoredCatalogue& f) {
  io(f.from_worker, f.catalogue->device_class(), f.catalogue->rates(), f.catalogue->kernels());
}

void ValueFields(ByteReader& io, StoredCatalogue& f) {
  DeviceClass device_class;
  DeviceRates rates;
  std::vector<KernelInfo> kernels;
  io(f.from_worker, device_class, rates, kernels);
  if (!io.Complete()) return;
  absl::StatusOr<Catalogue> catalogue =
      Catalogue::From(std::move(device_class), rates, std::move(kernels));
  if (catalogue.ok()) {
    f.catalogue = std::make_shared<const Catalogue>(*std::move(catalogue));
  } else {
    io.Fail();
  }
}

template <size_t kIndex = 0>
bool EmplaceFact(RecordType type, Fact& fact) {
  if constexpr (kIndex < std::variant_size_v<Fact>) {
    if (static_cast<size_t>(type) != kIndex + 1) return EmplaceFact<kIndex + 1>(type, fact);
    fact.emplace<kIndex>();
    return true;
  }
  return false;
}

}  // namespace

Record Encode(const Change& change) {
  Record record{.type = static_cast<RecordType>(change.fact.index() + 1)};
  std::visit(
      [&](auto& fact) {
        ByteWriter key;
        KeyFields(key, fact);
        record.key = key.Take();
        if (change.erase) return;
        ByteWriter value;
        ValueFields(value, fact);
        record.value = value.Take();
      },
      const_cast<Fact&>(change.fact));  // A ByteWriter only reads.
  return record;
}

absl::StatusOr<Change> Decode(const Record& record) {
  Change change{.erase = !record.value};
  const auto read = [&record](auto& fact) {
    ByteReader key(record.key);
    KeyFields(key, fact);
    if (!record.value) return key.Complete();
    ByteReader value(*record.value);
    ValueFields(value, fact);
    return key.Complete() && value.Complete();
  };
  if (!EmplaceFact(record.type, change.fact) || !std::visit(read, change.fact)) {
    return Error(absl::StatusCode::kDataLoss, "the store is damaged: a record of type ",
                 static_cast<int>(record.type), " cannot be read");
  }
  return change;
}

}  // namespace kjudge
