#include "proto/parse_cost.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/unknown_field_set.h>
#include <google/protobuf/wire_format_lite.h>

#include <vector>

#include "absl/strings/match.h"
#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "kjudge/v1/types.pb.h"

namespace kjudge {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;

constexpr int kRefusalField = FieldDescriptor::kMaxNumber;

// Adds up about what Protobuf would allocate, with the slack of arrays that grow by doubling.
class ParseWalk {
 public:
  ParseWalk(google::protobuf::io::ZeroCopyInputStream& bytes, int64_t size, const Descriptor& type)
      : input_(&bytes), cost_(size), type_(type), open_{{&type, size}} {}

  absl::Status Run() {
    while (!open_.empty()) {
      if (input_.CurrentPosition() == open_.back().end) {
        open_.pop_back();
      } else if (!TakeField()) {
        return Invalid("the request is not a ", type_.full_name());
      } else if (problems_ > kMaxProblemsPerCall) {
        return Invalid("the problems are above the limit of ", kMaxProblemsPerCall, " a call");
      } else if (cost_ > kMaxParsedBytes) {
        return Invalid("the request has so many parts that it is above the limit of ",
                       FormatBytes(kMaxParsedBytes), " in memory; split it");
      }
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kNumberBytes = 16;
  static constexpr int64_t kObjectBytes = 64;
  static constexpr int64_t kMemberBytes = 12;

  struct OpenMessage {
    const Descriptor* type;
    int64_t end;
  };

  // False if it is malformed.
  bool TakeField() {
    const uint32_t tag = input_.ReadTag();
    const OpenMessage within = open_.back();
    const FieldDescriptor* field =
        within.type->FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    const WireFormatLite::WireType wire = WireFormatLite::GetTagWireType(tag);
    // No schema of ours has groups.
    if (tag == 0 || wire == WireFormatLite::WIRETYPE_START_GROUP) return false;
    if (wire != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      // One that does not fit its field is kept too, as an unknown field.
      const bool fits =
          field != nullptr && wire == WireFormatLite::WireTypeForFieldType(
                                          static_cast<WireFormatLite::FieldType>(field->type()));
      cost_ += fits ? kNumberBytes : 3 * kNumberBytes;
      return WireFormatLite::SkipField(&input_, tag) && input_.CurrentPosition() <= within.end;
    }
    int length = 0;
    if (!input_.ReadVarintSizeAsInt(&length) || length > within.end - input_.CurrentPosition())
      return false;
    if (const Descriptor* inner = field == nullptr ? nullptr : field->message_type()) {
      cost_ += kObjectBytes + (kMemberBytes * inner->field_count());
      if (open_.size() == 1 && inner == v1::Problem::descriptor()) ++problems_;
      open_.push_back({inner, input_.CurrentPosition() + length});
      return true;
    }
    const bool is_string = field != nullptr && field->cpp_type() == FieldDescriptor::CPPTYPE_STRING;
    const bool is_packed = field != nullptr && field->is_packable();
    cost_ += ((is_string ? 1 : 2) * kObjectBytes) + ((is_packed ? kNumberBytes : 1) * length);
    return input_.Skip(length);
  }

  google::protobuf::io::CodedInputStream input_;
  int64_t cost_;
  size_t problems_ = 0;
  const Descriptor& type_;
  std::vector<OpenMessage> open_;
};

}  // namespace

bool IsRequest(const Descriptor& type) {
  return type.file()->package() == "kjudge.v1" &&
         (absl::EndsWith(type.name(), "Request") || type.name() == "ImportPart");
}

absl::Status CheckParseCost(google::protobuf::io::ZeroCopyInputStream& bytes, int64_t size,
                            const Descriptor& type) {
  return ParseWalk(bytes, size, type).Run();
}

void MarkRefused(const absl::Status& why, google::protobuf::Message& request) {
  request.Clear();
  request.GetReflection()->MutableUnknownFields(&request)->AddLengthDelimited(
      kRefusalField, std::string(why.message()));
}

absl::Status RefusalOf(const google::protobuf::Message& request) {
  const auto& unknown = request.GetReflection()->GetUnknownFields(request);
  if (unknown.field_count() != 1 || unknown.field(0).number() != kRefusalField ||
      unknown.field(0).type() != google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
    return absl::OkStatus();
  }
  return Invalid(Printable(unknown.field(0).length_delimited().substr(0, kMaxNameBytes)));
}

}  // namespace kjudge
