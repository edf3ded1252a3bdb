#pragma once

#include <span>
#include <string>

#include "server/report/survey.h"

namespace kjudge {

// HTML: grids over the sizes that vary, coloured by the kernel that wins, and their legend. A
// kernel has one colour in `all` the maps of its class and op.
std::string WinnerMap(const WinnerFamily& family, std::span<const WinnerFamily> all);

}  // namespace kjudge
