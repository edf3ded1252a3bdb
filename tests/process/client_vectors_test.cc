#include <cstring>
#include <nlohmann/json.hpp>

#include "client/local/op_check.h"
#include "client/local/op_values.h"
#include "kernels/base/host.h"
#include "kernels/core/spelling.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/reference/element.h"
#include "tests/support/matchers.h"

// test_client_vectors.py holds the Python client to the same file.

namespace kjudge {
namespace {

using Bytes = std::vector<std::byte>;
using nlohmann::json;

json Vectors(const char* part) {
  return json::parse(ReadFile(KJUDGE_SOURCE_DIR "/tests/data/client-vectors.json").value())[part];
}

Bytes Edited(Bytes bytes, DType dtype, const json& edits) {
  for (const json& edit : edits) {
    for (int64_t i = edit["at"][0]; i < edit["at"][1]; i += edit["at"][2].get<int64_t>()) {
      const auto old = static_cast<double>(LoadElement(dtype, bytes.data(), i));
      const json value =
          edit.value("value", json((old * edit.value("times", 1.0)) + edit.value("plus", 0.0)));
      if (value == "unwritten") {
        std::fill_n(&bytes[i * BytesOf(dtype)], BytesOf(dtype), kPoison);
      } else {
        StoreElement(dtype, bytes.data(), i,
                     value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>());
      }
    }
  }
  return bytes;
}

Verdict VerdictOnVector(const json& vector, bool states_dtype) {
  const DType dtype = ParseDType(vector["dtype"].get<std::string>()).value();
  const std::vector<double> matrix = Vectors("matrix");
  Bytes input(matrix.size() * BytesOf(dtype));
  for (int64_t i = 0; i < std::ssize(matrix); ++i) StoreElement(dtype, input.data(), i, matrix[i]);
  const Bytes expected = Edited(input, dtype, vector["reference"]);
  const Bytes moved = Edited(expected, dtype, vector.value("nudged", json::array()));
  const Bytes actual = Edited(expected, dtype, vector["variant"]);
  const OpVariant reference{
      "reference", "1", [&](const auto&, auto inputs, auto output) {
        std::ranges::copy(std::ranges::equal(inputs[0], input) ? expected : moved, output.begin());
        return absl::OkStatus();
      }};
  const OpVariant variant{"variant", "1", [&](const auto&, auto, auto output) {
                            std::ranges::copy(actual, output.begin());
                            return absl::OkStatus();
                          }};
  const OpOptions options{.output_dtype = states_dtype ? std::optional(dtype) : std::nullopt};
  const CheckedProblem problem = ProblemOf(absl::StrCat("test.op ", NameOf(dtype), ":16x16"));
  const std::array inputs = {InputBuffer(input)};
  const std::unique_ptr<Device> cpu = MakeCpuDevice();
  OpCheck check(*cpu, options, problem, inputs, [](const OpVariant&) { return absl::OkStatus(); });
  EXPECT_OK(check.Begin(reference, expected.size()));
  return check.Judge(variant).value();
}

TEST(ClientVectors, VerdictsWithTheDTypeStatedOrFound) {
  for (const json& vector : Vectors("verdicts")) {
    for (const bool states_dtype : {true, false}) {
      const Verdict verdict = VerdictOnVector(vector, states_dtype);
      EXPECT_EQ(verdict.passed(), vector["passes"].get<bool>())
          << vector["name"] << ": " << verdict.reason;
      if (!vector.contains("excess")) continue;
      EXPECT_THAT(verdict.reason, testing::HasSubstr(vector["excess"].get<std::string>()));
    }
  }
}

TEST(ClientVectors, Spellings) {
  for (const json& vector : Vectors("operands")) {
    const std::vector<int64_t> shape = vector["shape"];
    const std::vector<int64_t> strides = vector["strides"];
    const Operand operand{.dtype = ParseDType(vector["dtype"].get<std::string>()).value(),
                          .shape = {shape.begin(), shape.end()},
                          .strides = {strides.begin(), strides.end()},
                          .offset = vector["offset"]};
    EXPECT_EQ(ProblemKey(CheckedProblem::From({"test.op", {operand}}).value()),
              "test.op " + vector["word"].get<std::string>());
  }
  for (const json& vector : Vectors("numbers"))
    EXPECT_EQ(FormatAttribute(vector["number"].get<double>()), vector["word"].get<std::string>());
}

TEST(ClientVectors, DeviceClasses) {
  for (const json& v : Vectors("device_classes")) {
    const DeviceClass device_class{v["backend"],     v["model"],           v["architecture"],
                                   v["cache_bytes"], v["multiprocessors"], v["driver"]};
    EXPECT_EQ(device_class.Name(), v["name"].get<std::string>());
  }
}

}  // namespace
}  // namespace kjudge
