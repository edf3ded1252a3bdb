#pragma once

#include <string>

#include "kernels/core/ranked_list.h"

namespace kjudge {

// Whether the variant `name`, which a caller has compiled into a graph, is good enough to go before
// the first of `ranked`. `usual` is the default, which the caller would run without kjudge.
bool IsWorthKeepingInGraph(const RankedList& ranked, const std::string& name, const ImplId& usual);

}  // namespace kjudge
