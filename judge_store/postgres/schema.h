#pragma once

#include <string>
#include <vector>

#include "judge_store/postgres/session.h"

namespace kjudge {

// Takes the database to a format version.
struct SchemaStep {
  int format = 0;
  std::string sql;
};

// One for each change to the tables, and a last that reaches kStoreFormat. Released ones never
// change.
std::vector<SchemaStep> SchemaSteps();

// Applies the missing steps in one transaction. Any number of daemons may do so at once. After an
// error the session must be closed.
absl::Status MigrateSchema(Session& session, const std::vector<SchemaStep>& steps);

}  // namespace kjudge
