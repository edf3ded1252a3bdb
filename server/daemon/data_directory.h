#pragma once

#include <string>

#include "kernels/base/status.h"

namespace kjudge {

struct DataDirectory {
  std::string path;
  std::string why_elsewhere;  // Such as "/home/ada is on NFS"; empty for the usual place.
};

// Under $XDG_STATE_HOME or $HOME. If that is not on a local disk, it makes a directory of this
// user's in /var/tmp, or else in /tmp.
absl::StatusOr<DataDirectory> DefaultDataDirectory();

}  // namespace kjudge
