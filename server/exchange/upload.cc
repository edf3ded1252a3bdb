#include "server/exchange/upload.h"

#include <algorithm>

namespace kjudge {
namespace {

absl::StatusOr<ImportSummary> GatherExport(const Upload::File& file, std::fstream& copy,
                                           ExportImport& exports, absl::FunctionRef<bool()> stop) {
  if (!file.order.device_class.empty())
    return Invalid("an export keeps its own device classes, so leave --device-class out");
  KJ_ASSIGN_OR_RETURN(const ImportCounts counts,
                      exports.Add(copy.seekg(file.start), file.bytes, stop));
  return ImportSummary{counts};
}

absl::StatusOr<ImportSummary> GatherForeign(const Upload::File& file, std::fstream& copy,
                                            ForeignImport& others, absl::FunctionRef<bool()> stop) {
  std::string text(file.bytes, '\0');
  if (!copy.seekg(file.start).read(text.data(), file.bytes))
    return absl::InternalError("the daemon cannot read its working copy");
  return others.Add(text, file.order, stop);
}

absl::StatusOr<std::vector<ImportSummary>> GatherUpload(Upload upload, const Ledger& ledger,
                                                        ImportBatch& batch,
                                                        absl::FunctionRef<bool()> stop) {
  std::vector<ImportSummary> summaries(upload.files.size());
  const auto for_each = [&](bool is_export, auto gather, auto& importer) -> absl::Status {
    for (size_t i = 0; i < summaries.size(); ++i) {
      const Upload::File& file = upload.files[i];
      if (file.is_export != is_export) continue;
      absl::StatusOr<ImportSummary> summary = gather(file, upload.copy, importer, stop);
      KJ_RETURN_IF_ERROR(file.Blamed(summary.status()));
      summaries[i] = *std::move(summary);
    }
    return absl::OkStatus();
  };
  // Exports go first, since the other files may add to the classes that they bring.
  ExportImport exports(ledger, batch);
  KJ_RETURN_IF_ERROR(for_each(/*is_export=*/true, GatherExport, exports));
  ForeignImport others(ledger, batch, exports.catalogues());
  KJ_RETURN_IF_ERROR(for_each(/*is_export=*/false, GatherForeign, others));
  KJ_RETURN_IF_ERROR(others.Finish());
  // One rank may have had nothing to write, but with nothing at all something went wrong.
  if (std::ranges::all_of(summaries, &ImportSummary::was_empty))
    return upload.files.at(0).Blamed(Invalid("the file is empty"));
  return summaries;
}

}  // namespace

absl::StatusOr<std::vector<ImportSummary>> ImportUpload(Upload upload, Ledger& ledger,
                                                        absl::FunctionRef<bool()> stop) {
  // So that nothing is taken for missing only because the index is behind.
  KJ_RETURN_IF_ERROR(ledger.Write({}));
  ImportBatch batch;
  // The working copy gives its room back before the store needs any.
  absl::StatusOr<std::vector<ImportSummary>> summaries =
      GatherUpload(std::move(upload), ledger, batch, stop);
  KJ_RETURN_IF_ERROR(summaries.status());
  if (stop()) return absl::CancelledError("the import was stopped");
  KJ_RETURN_IF_ERROR(std::move(batch).Commit(ledger));
  return summaries;
}

}  // namespace kjudge
