#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace kjudge {

// Runs a test once for each instruction set that the kernels are compiled for.
class Conformance : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0)
      GTEST_SKIP() << "this CPU lacks " << hwy::TargetName(GetParam());
    hwy::SetSupportedTargetsForTest(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace kjudge
