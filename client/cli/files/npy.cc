#include "client/cli/files/npy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "absl/strings/match.h"
#include "client/cli/files/npy_header.h"
#include "client/cli/files/replace_file.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"

namespace kjudge {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr absl::string_view kMagic = "\x93NUMPY";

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
