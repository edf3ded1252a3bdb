#include "server/exchange/csv_export.h"

#include <ostream>

#include "server/formats/csv.h"
#include "server/records/stored_timings.h"

namespace kjudge {

void WriteTimingsCsv(const Ledger& ledger, const std::string& device_class, std::ostream& out) {
  out << "problem,kernel,latency_ns,device_class,backend,revision\n";
  ForEachStoredProblem(ledger, device_class, [&out](const StoredTimings& stored) {
    for (const StoredTimings::Kernel& kernel : stored.kernels) {
      const ImplId& id = *kernel.timing->kernel;
      out << CsvField(stored.problem) << "," << CsvField(kernel.name) << ","
          << (kernel.ruled_out ? "inf" : absl::StrCat(kernel.total_ns())) << ","
          << CsvField(stored.device_class) << "," << CsvField(id.backend) << ","
          << FormatRevision(id.kernel_revision_hash) << "\n";
    }
  });
}

}  // namespace kjudge
