#pragma once

#include <string>
#include <vector>

#include "kernels/runtime/kernel.h"

namespace kjudge {

// Kernels for `neg f32` that claim to be the fastest, named "test/BEHAVIOUR". A behaviour that
// ends in "-late" shows only with 5,000 elements, which no edge shape has.
//
//   good       correct                      slow       correct, and takes 20 ms
//   wrong      writes zeros, at once        subtle     one element is off by a thousandth
//   unwritten  skips one element            overrun    writes one element past its output
//   clobber    changes its input            crash      raises SIGSEGV
//   hang       never returns                declines   returns an error
//   no-memory  says that memory ran out     crash-once crashes if it can delete $KJUDGE_TEST_FUSE
//   lazy       works only the first time    gives-up   aborts as BLIS does when malloc fails
//   null       crashes after malloc fails   vague      declines after malloc fails
//   waits      correct, but keeps writing 42s for as long as $KJUDGE_TEST_FUSE exists
//   lingers    correct, but then returns only when that file is gone
//   one-in-millions  one element is wrong, if there are over a million
Kernel FaultyKernel(const std::string& behaviour, uint64_t revision = 1);

}  // namespace kjudge
