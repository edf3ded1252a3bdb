#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace kjudge {

// A variant's parameters and their values, ordered by name, and spelled so that equal ones match
// whichever tool wrote them.
using Parameters = std::vector<std::pair<std::string, std::string>>;

// Of "BLOCK=64,num_warps=4" or "BLOCK64_num_warps4", or of a config as Triton, Python or JSON
// prints it. In any other part, such as "tile-64x128", each number is a parameter, and so is the
// text around them.
Parameters ParametersIn(absl::string_view text);

}  // namespace kjudge
