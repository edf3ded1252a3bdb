#pragma once

#include <string>

#include "server/report/survey.h"

namespace kjudge {

// HTML: grids over the sizes that vary, coloured by the kernel that wins, and their legend.
std::string WinnerMap(const WinnerFamily& family);

}  // namespace kjudge
