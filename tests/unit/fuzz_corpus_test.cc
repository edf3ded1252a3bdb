#include <filesystem>

#include "kernels/base/host.h"
#include "tests/fuzz/parsers.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

TEST(FuzzCorpus, EveryParserKeepsItsPromisesOnSeedsAndPastFindings) {
  for (const auto& [name, feed] : FuzzedParsers()) {
    int files = 0;
    for (const auto& file :
         std::filesystem::directory_iterator(KJUDGE_SOURCE_DIR "/tests/fuzz/corpus/" + name)) {
      EXPECT_OK(feed(ReadFile(file.path()).value())) << file.path();
      ++files;
    }
    EXPECT_GT(files, 0) << name;
  }
}

}  // namespace
}  // namespace kjudge
