#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "kernels/core/spelling.h"

namespace kjudge {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

inline testing::AssertionResult Succeeds(const absl::Status& status) {
  return status.ok() ? testing::AssertionSuccess()
                     : testing::AssertionFailure() << status.ToString();
}

inline testing::AssertionResult FailsWith(const absl::Status& status, absl::StatusCode code,
                                          const std::string& words) {
  const std::string text = status.ToString();
  if (status.code() == code && text.find(words) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got \"" << text << "\", wanted code "
                                     << static_cast<int>(code) << " with \"" << words << "\"";
}

#define ASSERT_OK(result) ASSERT_TRUE(::kjudge::Succeeds(::kjudge::StatusOf(result)))
#define EXPECT_OK(result) EXPECT_TRUE(::kjudge::Succeeds(::kjudge::StatusOf(result)))
#define EXPECT_ERROR(result, code, words) \
  EXPECT_TRUE(::kjudge::FailsWith(::kjudge::StatusOf(result), absl::StatusCode::code, words))
#define EXPECT_INVALID(result, words) EXPECT_ERROR(result, kInvalidArgument, words)

// For lines that the test knows to be good.
inline CheckedProblem ProblemOf(const std::string& line) { return ParseProblem(line).value(); }

}  // namespace kjudge
