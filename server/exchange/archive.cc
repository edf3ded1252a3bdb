#include "server/exchange/archive.h"

#include <filesystem>

#include "judge_store/archive/export_file.h"
#include "judge_store/sqlite/sqlite_store.h"
#include "kernels/base/hash.h"
#include "kernels/base/host.h"

namespace kjudge {
namespace {

absl::StatusOr<std::fstream> OpenAndUnlink(const std::string& path, std::ios::openmode extra) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary | extra);
  if (!file) return SystemError(absl::StatusCode::kResourceExhausted, "open " + path);
  unlink(path.c_str());
  return file;
}

absl::Status FillNewStore(std::istream& exported, const std::string& path, Archive::Stop stop) {
  constexpr size_t kRecordsPerAppend = 50'000;
  KJ_ASSIGN_OR_RETURN(const std::unique_ptr<Store> copy, OpenSqliteStore(path));
  std::vector<RecordWrite> writes;
  const auto append = [&] { return copy->Append(RandomId(), std::exchange(writes, {})).status(); };
  KJ_RETURN_IF_ERROR(ReadExport(exported, [&](const Record& record, const Change&) {
    if (stop()) return absl::CancelledError("the backup was stopped");
    writes.push_back({record});
    return writes.size() < kRecordsPerAppend ? absl::OkStatus() : append();
  }));
  KJ_RETURN_IF_ERROR(append());
  return absl::OkStatus();
}

void RemoveAll(const std::string& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

}  // namespace

Archive::Archive(Ledger& ledger, std::string data_directory)
    : ledger_(ledger), directory_(std::move(data_directory)) {
  RemoveAll(directory_ + "/backup-in-progress");
}

absl::StatusOr<std::fstream> Archive::NewFile() const {
  return OpenAndUnlink(absl::StrCat(directory_, "/passing-", RandomId()), std::ios::trunc);
}

absl::Status Archive::Flush(std::fstream& file) const {
  if (file.flush()) return absl::OkStatus();
  return Error(absl::StatusCode::kResourceExhausted, "the daemon cannot write a working copy in ",
               directory_, "; is that disk full?");
}

absl::StatusOr<std::fstream> Archive::Make(
    absl::FunctionRef<absl::Status(std::ostream&)> write) const {
  KJ_ASSIGN_OR_RETURN(std::fstream file, NewFile());
  KJ_RETURN_IF_ERROR(write(file));
  KJ_RETURN_IF_ERROR(Flush(file));
  file.seekg(0);
  return file;
}

absl::StatusOr<std::fstream> Archive::Export() {
  return Make([this](std::ostream& out) {
    return ledger_.WithStore([&out](Store& store) { return WriteExport(store, out); });
  });
}

// From an export, so that writes wait only for that, and not while the copy is indexed.
absl::StatusOr<std::fstream> Archive::Backup(Stop stop) {
  KJ_ASSIGN_OR_RETURN(std::fstream exported, Export());
  const std::string folder = directory_ + "/backup-in-progress";
  const std::string path = folder + "/" + kStoreFileName;
  std::error_code ignored;
  std::filesystem::create_directory(folder, ignored);
  absl::Status filled = FillNewStore(exported, path, stop);
  // SQLite moves its log into the file as it closes, unless there is no room.
  if (filled.ok() && std::filesystem::exists(path + "-wal", ignored))
    filled = Error(absl::StatusCode::kResourceExhausted, "the disk is full in ", directory_);
  absl::StatusOr<std::fstream> copy = filled.ok() ? OpenAndUnlink(path, {}) : filled;
  RemoveAll(folder);
  return copy;
}

}  // namespace kjudge
