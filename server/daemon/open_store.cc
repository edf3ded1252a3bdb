#include "server/daemon/open_store.h"

#include "judge_store/postgres/postgres_store.h"
#include "judge_store/postgres/url.h"
#include "judge_store/sqlite/sqlite_store.h"

namespace kjudge {

absl::StatusOr<OpenedStore> OpenStore(const DaemonOptions& options) {
  OpenedStore opened;
  if (options.store.empty()) {
    opened.name = options.data_directory + "/" + kStoreFileName;
    KJ_ASSIGN_OR_RETURN(opened.store, OpenSqliteStore(opened.name));
  } else {
    KJ_ASSIGN_OR_RETURN(opened.name, DescribePostgresUrl(options.store));
    KJ_ASSIGN_OR_RETURN(opened.store, OpenPostgresStore(options.store));
  }
  return opened;
}

}  // namespace kjudge
