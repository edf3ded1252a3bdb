#pragma once

#include <memory>
#include <string>

#include "judge_store/store.h"
#include "server/daemon/daemon_options.h"

namespace kjudge {

struct OpenedStore {
  std::unique_ptr<Store> store;
  std::string name;
};

absl::StatusOr<OpenedStore> OpenStore(const DaemonOptions& options);

}  // namespace kjudge
