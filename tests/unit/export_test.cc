#include <sstream>

#include "absl/strings/str_replace.h"
#include "judge_store/archive/export_file.h"
#include "judge_store/sqlite/sqlite_store.h"
#include "kernels/base/host.h"
#include "tests/support/import_export.h"
#include "tests/support/matchers.h"
#include "tests/support/temporary_directory.h"

namespace kjudge {
namespace {

class ExportTest : public testing::Test {
 protected:
  absl::StatusOr<ImportCounts> Import(const std::string& text) {
    std::istringstream file(text);
    return ImportExport(file, *ledger_, [] { return false; });
  }

  std::string Export() {
    std::ostringstream out;
    EXPECT_OK(ledger_->WithStore([&out](Store& store) { return WriteExport(store, out); }));
    return out.str();
  }

  TemporaryDirectory directory_;
  std::unique_ptr<Ledger> ledger_ =
      Ledger::Open(OpenSqliteStore(directory_ / kStoreFileName).value(), {}).value();
  std::string sample_ = ReadFile(KJUDGE_SOURCE_DIR "/tests/data/export-v3.jsonl").value();
};

TEST_F(ExportTest, ImportingTwiceChangesNothing) {
  const ImportCounts first = Import(sample_).value();
  const std::string once = Export();
  const ImportCounts second = Import(sample_ + once).value();
  EXPECT_EQ(first.imported, std::ranges::count(sample_, '\n') - 2);
  EXPECT_EQ(second.imported, 0);
  EXPECT_EQ(second.skipped, 2 * first.imported);
  EXPECT_EQ(Export(), once);
}

TEST_F(ExportTest, WhatTheStoreHasStays) {
  ASSERT_OK(ledger_->Write({{Pin{"neg f32:8", "ours"}}, {Job{"run-42", 7}}}));
  ASSERT_OK(Import(sample_));
  const Ledger::View view = ledger_->Read();
  EXPECT_EQ(view.index.standings().pins.at("neg f32:8"), "ours");
  EXPECT_EQ(view.index.sharing().FindJob("run-42")->job.threads, 7);
  EXPECT_THAT(view.index.sharing().FindJob("run-42")->picks, testing::IsEmpty());
  EXPECT_GT(view.index.measurement_count(), 0);
}

TEST_F(ExportTest, EditorsLineEndsAndMarksAreAccepted) {
  const std::string windows = absl::StrReplaceAll(sample_, {{"\n", "\r\n\r\n"}});
  EXPECT_GT(Import("\xEF\xBB\xBF" + windows).value().imported, 0);
  EXPECT_EQ(Import(sample_.substr(0, sample_.size() - 1)).value().imported, 0);
  EXPECT_OK(Import(absl::StrReplaceAll(sample_, {{"export\":3", "export\":3.0"}})));
}

TEST_F(ExportTest, BadFileNamesItsFaultAndChangesNothing) {
  const size_t second_line = sample_.find('\n') + 1;
  const size_t third_line = sample_.find('\n', second_line) + 1;
  const auto with = [this](absl::string_view from, absl::string_view to) {
    return absl::StrReplaceAll(sample_, {{from, to}});
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "empty"},
      {"op,dtype\n", "not a kjudge export"},
      {with("export\":3", "export\":99"), "version 99, from a newer kjudge"},
      {sample_.substr(0, third_line), "cut short"},
      {sample_.substr(0, third_line - 9), "line 2: it is not a JSON object"},
      {sample_.substr(0, second_line) + sample_.substr(third_line), "records, and here are"},
      {with(R"("type":"pin")", R"("type":"ban")"), "fails its checksum"},
      {with(R"("type":"pin")", R"("type":7)"), "no known"},
      {sample_ + "rubbish", "not a kjudge export"}};
  for (const auto& [text, cause] : cases) EXPECT_INVALID(Import(text), cause);
  EXPECT_EQ(ledger_->Read().index.revision(), 0);
  EXPECT_INVALID(CheckIsText("SQLite format 3"), "not an export");
  EXPECT_INVALID(CheckIsText("\x1F\x8B\x08"), "compressed");
}

}  // namespace
}  // namespace kjudge
