#include "proto/rank_reply.h"

#include <google/protobuf/io/coded_stream.h>

#include <bit>
#include <cstring>

#include "kjudge/v1/types.pb.h"

namespace kjudge {
namespace {

// Writes proto3 fields with numbers below 16 into a buffer that is known to be large enough.
class WireWriter {
 public:
  explicit WireWriter(char* start) : at_(reinterpret_cast<uint8_t*>(start)) {}

  void Integer(int field, uint64_t value) {
    if (value == 0) return;
    Tag(field, kVarint);
    at_ = Output::WriteVarint64ToArray(value, at_);
  }

  void Fixed(int field, uint64_t value) {
    if (value == 0) return;
    Tag(field, kFixed64);
    at_ = Output::WriteLittleEndian64ToArray(value, at_);
  }

  // Also packed varints, where each is below 128.
  template <typename Bytes>
  void Text(int field, const Bytes& bytes) {
    if (bytes.empty()) return;
    Tag(field, kDelimited);
    at_ = Output::WriteVarint64ToArray(bytes.size(), at_);
    for (const auto byte : bytes) *at_++ = static_cast<uint8_t>(byte);
  }

  // Leaves one byte for the length, and makes room afterwards if that is too few.
  template <typename WriteFields>
  void Message(int field, const WriteFields& write_fields) {
    Tag(field, kDelimited);
    uint8_t* const length_at = at_++;
    write_fields();
    const size_t length = at_ - length_at - 1;
    const size_t extra = Output::VarintSize64(length) - 1;
    if (extra > 0) std::memmove(length_at + 1 + extra, length_at + 1, length);
    Output::WriteVarint64ToArray(length, length_at);
    at_ += extra;
  }

  const char* end() const { return reinterpret_cast<const char*>(at_); }

 private:
  using Output = google::protobuf::io::CodedOutputStream;
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2 };

  void Tag(int field, WireType type) { *at_++ = static_cast<uint8_t>((field << 3) | type); }

  uint8_t* at_;
};

void WriteCandidate(const Candidate& candidate, WireWriter& out) {
  using Fields = v1::Candidate;
  out.Message(Fields::kImplIdFieldNumber, [&] {
    const ImplId& id = candidate.impl_id;
    out.Text(v1::ImplId::kBackendFieldNumber, id.backend);
    out.Text(v1::ImplId::kOpFieldNumber, id.op);
    out.Text(v1::ImplId::kDtypesFieldNumber, id.dtypes);
    out.Text(v1::ImplId::kKernelSourceFieldNumber, id.kernel_source);
    out.Fixed(v1::ImplId::kKernelRevisionHashFieldNumber, id.kernel_revision_hash);
  });
  out.Text(Fields::kNameFieldNumber, candidate.name);
  out.Text(Fields::kDeviceFieldNumber, candidate.device);
  out.Integer(Fields::kVerifiedFieldNumber, candidate.verified ? 1 : 0);
  out.Integer(Fields::kEvidenceFieldNumber, static_cast<uint64_t>(candidate.evidence));
  out.Integer(Fields::kKernelNsFieldNumber, candidate.kernel_ns);
  out.Integer(Fields::kLayoutNsFieldNumber, candidate.layout_ns);
  out.Integer(Fields::kTransferNsFieldNumber, candidate.transfer_ns);
  out.Integer(Fields::kTotalNsFieldNumber, candidate.total_ns);
  out.Fixed(Fields::kErrorBoundFieldNumber, std::bit_cast<uint64_t>(candidate.error_bound));
  out.Integer(Fields::kWorkspaceBytesFieldNumber, candidate.workspace_bytes);
  out.Integer(Fields::kQueueNsFieldNumber, candidate.queue_ns);
  out.Fixed(Fields::kConfidenceFieldNumber, std::bit_cast<uint64_t>(candidate.confidence));
}

size_t MostReplyBytes(const RankedList& list) {
  constexpr size_t kNumbersAndTags = 160;  // Of a candidate, and more than the reply's own.
  size_t bytes = kNumbersAndTags + list.structure_key.size();
  for (const Candidate& candidate : list.candidates) {
    const ImplId& id = candidate.impl_id;
    bytes += kNumbersAndTags + id.backend.size() + id.op.size() + id.dtypes.size() +
             id.kernel_source.size() + candidate.name.size() + candidate.device.size();
  }
  return bytes;
}

}  // namespace

std::string EncodeRetainedReply(const RankedList& list, const ReplyStamp& stamp) {
  // Of v1::RankResponse and v1::Revision, whose schema needs gRPC.
  enum ReplyField : uint8_t {
    kList = 1,
    kRevision = 2,
    kWatchKey = 3,
    kNeighboursKey = 4,
    kInstance = 1,
    kCount = 2
  };
  std::string bytes(MostReplyBytes(list), '\0');
  WireWriter out(bytes.data());
  out.Message(kList, [&] {
    out.Text(v1::RankedList::kStructureKeyFieldNumber, list.structure_key);
    for (const Candidate& candidate : list.candidates) {
      out.Message(v1::RankedList::kCandidatesFieldNumber, [&] { WriteCandidate(candidate, out); });
    }
  });
  out.Message(kRevision, [&] {
    out.Fixed(kInstance, stamp.instance);
    out.Integer(kCount, stamp.count);
  });
  out.Fixed(kWatchKey, stamp.watch_key);
  out.Fixed(kNeighboursKey, stamp.neighbours_key);
  bytes.resize(out.end() - bytes.data());
  return bytes;
}

}  // namespace kjudge
