#pragma once

#include <memory>
#include <string>

#include "kernels/base/file_descriptor.h"
#include "server/daemon/daemon_options.h"

namespace kjudge {

// The daemon of `kjudged --on-demand`, which clients run when none answers. Any number may run that
// at once: the claims decide which of them forks the daemon.
class OnDemandDaemon {
 public:
  // Returns null in the calling process, once some daemon listens. It also returns in the new
  // daemon, if there is one, and has then added to its options. Call it before any thread starts.
  static absl::StatusOr<std::unique_ptr<OnDemandDaemon>> Start(DaemonOptions& options);

  // The calling process waits for one of these three.
  void ReportListening();
  void ReportServing();
  void ReportFailure(const absl::Status& why);

  // Whether its data directory was deleted, so that it would store nothing more.
  bool HasLostItsStore() const;

 private:
  absl::Status Claim(const DaemonOptions& options);
  absl::Status Detach(const std::string& log) const;
  void Note(bool has_served) const;
  void Report(const std::string& text);

  FileDescriptor directory_claim_;
  FileDescriptor address_claim_;
  FileDescriptor report_;
  // A client need not wait while devices are measured. But if the last daemon never came to serve,
  // this one may fail too, and the client has to hear why.
  bool reports_early_ = true;
};

}  // namespace kjudge
