#include "client/cli/files/npy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/files/replace_file.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr absl::string_view kMagic = "\x93NUMPY";

struct NpyType {
  absl::string_view code;
  DType dtype;
};

constexpr std::array<NpyType, 11> kNpyTypes = {{
    {"f8", DType::kF64},
    {"f4", DType::kF32},
    {"f2", DType::kF16},
    {"V2", DType::kBF16},
    {"i8", DType::kI64},
    {"i4", DType::kI32},
    {"i2", DType::kI16},
    {"i1", DType::kI8},
    {"u4", DType::kU32},
    {"u1", DType::kU8},
    {"b1", DType::kBool},
}};

bool ConsumeToken(absl::string_view& text, absl::string_view token) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return absl::ConsumePrefix(&text, token);
}

// A quoted string or a tuple, without its delimiters; or a bare word.
absl::string_view ConsumeLiteral(absl::string_view& text) {
  absl::string_view ends = ",}";
  if (ConsumeToken(text, "'")) {
    ends = "'";
  } else if (ConsumeToken(text, "\"")) {
    ends = "\"";
  } else if (ConsumeToken(text, "(")) {
    ends = ")";
  }
  const absl::string_view literal = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(literal.size());
  if (ends.size() == 1) absl::ConsumePrefix(&text, ends);
  return absl::StripAsciiWhitespace(literal);
}

using Dictionary = std::map<absl::string_view, absl::string_view>;

absl::StatusOr<Dictionary> ParseDictionary(absl::string_view text) {
  absl::Status malformed = Invalid("its header is malformed: ", Quoted(text));
  Dictionary entries;
  if (!ConsumeToken(text, "{")) return malformed;
  while (!ConsumeToken(text, "}")) {
    const absl::string_view key = ConsumeLiteral(text);
    if (!ConsumeToken(text, ":")) return malformed;
    if (ConsumeToken(text, "["))
      return Invalid("it holds a structured array; save one field of numbers");
    entries[key] = ConsumeLiteral(text);
    ConsumeToken(text, ",");
  }
  if (!entries.contains("descr") || !entries.contains("shape") ||
      (entries["fortran_order"] != "True" && entries["fortran_order"] != "False")) {
    return malformed;
  }
  return entries;
}

absl::StatusOr<Dims> ParseTuple(absl::string_view text) {
  Dims shape;
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    // Python 2 wrote long integers with an L.
    if (!absl::SimpleAtoi(absl::StripSuffix(absl::StripAsciiWhitespace(item), "L"),
                          &shape.emplace_back())) {
      return Invalid("its shape ", Quoted(text), " overflows or is not a list of whole numbers");
    }
  }
  return shape;
}

struct NpyHeader {
  Operand operand;
  bool big_endian = false;
};

// The Python literal at the start of a .npy file:
// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view text) {
  KJ_ASSIGN_OR_RETURN(Dictionary entries, ParseDictionary(text));
  absl::string_view code = entries["descr"];
  const bool big_endian = absl::StartsWith(code, ">");
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto* type = std::ranges::find(kNpyTypes, code, &NpyType::code);
  if (type == kNpyTypes.end()) {
    return Invalid("its dtype ", Quoted(entries["descr"]),
                   " is not supported; use float64, float32, float16, bfloat16, int64, int32, "
                   "int16, int8, uint32, uint8 or bool");
  }
  KJ_ASSIGN_OR_RETURN(const Dims shape, ParseTuple(entries["shape"]));
  Operand operand = Operand::Contiguous(type->dtype, shape);
  if (entries["fortran_order"] == "True") {
    operand.strides = Operand::Contiguous(type->dtype, {shape.rbegin(), shape.rend()}).strides;
    std::ranges::reverse(operand.strides);
  }
  KJ_RETURN_IF_ERROR(Validate(operand));
  return NpyHeader{std::move(operand), big_endian};
}

absl::StatusOr<std::string> FormatNpyHeader(const Operand& operand) {
  const auto* type = std::ranges::find(kNpyTypes, operand.dtype, &NpyType::dtype);
  if (type == kNpyTypes.end()) return Invalid("a .npy file cannot hold ", NameOf(operand.dtype));
  return absl::StrCat("{'descr': '", BytesOf(operand.dtype) == 1 ? "|" : "<", type->code,
                      "', 'fortran_order': False, 'shape': (", absl::StrJoin(operand.shape, ", "),
                      operand.shape.size() == 1 ? "," : "", "), }");
}

absl::Status Truncated(absl::string_view what, int64_t needed, int64_t found) {
  return Invalid("the file is truncated: its ", what, " needs ", needed, " bytes, and has ", found);
}

absl::Status ReadExactly(int fd, void* into, int64_t size, absl::string_view what) {
  for (int64_t done = 0; done < size;) {
    const ssize_t count = read(fd, static_cast<char*>(into) + done, size - done);
    if (count < 0) return SystemError(absl::StatusCode::kInvalidArgument, "read it");
    if (count == 0) return Truncated(what, size, done);
    done += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<NpyHeader> ReadHeader(int fd) {
  constexpr uint32_t kLongestHeader = 1 << 20;
  std::string start(kMagic.size() + 2, '\0');
  KJ_RETURN_IF_ERROR(ReadExactly(fd, start.data(), std::ssize(start), ".npy signature"));
  if (start.starts_with("PK"))
    return Invalid("this is a zip or .npz archive; save each array with numpy.save");
  if (!absl::StartsWith(start, kMagic))
    return Invalid("this is not a .npy file: it lacks NumPy's signature");
  const int version = static_cast<unsigned char>(start[kMagic.size()]);
  if (version < 1 || version > 3)
    return Invalid("its format version is ", version, "; versions 1 to 3 can be read");
  uint32_t length = 0;
  KJ_RETURN_IF_ERROR(ReadExactly(fd, &length, version == 1 ? 2 : 4, "header length"));
  if (length > kLongestHeader)
    return Invalid("its header is above the limit of ", kLongestHeader, " bytes");
  std::string text(length, '\0');
  KJ_RETURN_IF_ERROR(ReadExactly(fd, text.data(), length, "header"));
  return ParseNpyHeader(text);
}

absl::StatusOr<NpyArray> ReadArray(int fd) {
  KJ_ASSIGN_OR_RETURN(const NpyHeader header, ReadHeader(fd));
  const int64_t size = DenseBytes(header.operand);
  // Before allocating what a damaged header claims.
  if (struct stat file = {}; fstat(fd, &file) == 0 && S_ISREG(file.st_mode)) {
    const int64_t left = file.st_size - lseek(fd, 0, SEEK_CUR);
    if (left < size) return Truncated("data", size, left);
  }
  KJ_ASSIGN_OR_RETURN(Mapping data, Mapping::Anonymous(size));
  KJ_RETURN_IF_ERROR(ReadExactly(fd, data.data(), size, "data"));
  const int64_t width = BytesOf(header.operand.dtype);
  for (int64_t at = 0; header.big_endian && at < size; at += width)
    std::reverse(data.data() + at, data.data() + at + width);
  return NpyArray{header.operand, std::move(data)};
}

}  // namespace

absl::StatusOr<NpyArray> ReadNpy(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return SystemError(absl::StatusCode::kInvalidArgument, "open " + path);
  absl::StatusOr<NpyArray> array = ReadArray(file.get());
  KJ_RETURN_IF_ERROR(Located(array.status(), path));
  return array;
}

absl::Status WriteNpy(const std::string& path, const Operand& operand,
                      std::span<const std::byte> data) {
  KJ_ASSIGN_OR_RETURN(std::string text, FormatNpyHeader(operand));
  constexpr size_t kPrefix = kMagic.size() + 4;
  text.append(63 - ((kPrefix + text.size()) % 64), ' ').push_back('\n');
  std::string header(kMagic);
  header +=
      {'\1', '\0', static_cast<char>(text.size() & 0xFF), static_cast<char>(text.size() >> 8)};
  header += text;

  return ReplaceFile(path, {std::as_bytes(std::span(header)), data});
}

}  // namespace kjudge
