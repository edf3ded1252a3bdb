#pragma once

#include <iosfwd>
#include <string>

#include "server/dispatch/dispatcher.h"

namespace kjudge {

// Dispatch records and then miss records, in Fuel's JSON Lines form. Of one class, or with an empty
// name of all.
void WriteFuelRecords(const Ledger& ledger, const Dispatcher& dispatcher,
                      const std::string& device_class, bool detailed, std::ostream& out);

}  // namespace kjudge
