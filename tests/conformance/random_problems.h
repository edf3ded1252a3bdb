#pragma once

#include <cmath>
#include <random>

#include "kernels/core/spelling.h"
#include "tests/support/random_views.h"

namespace kjudge {

// Writes problems of every kind of loop, with sizes spread evenly over their logarithm.
class ProblemWriter {
 public:
  ProblemWriter(std::mt19937_64& random, bool takes_channels_last)
      : random_(random),
        takes_channels_last_(takes_channels_last),
        dtype_(OneOf({"f32", "f32", "f64", "f16", "bf16"})) {}

  std::string Any() {
    constexpr std::array kKinds = {&ProblemWriter::Map,        &ProblemWriter::Reduction,
                                   &ProblemWriter::Rows,       &ProblemWriter::Product,
                                   &ProblemWriter::Product,    &ProblemWriter::Attention,
                                   &ProblemWriter::Convolution};
    return (this->*kKinds.at(RandomIn(random_, 0, kKinds.size() - 1)))();
  }

 private:
  std::string Map() {
    const Dims shape = {Size(20), Size(3000), Size(3000)};
    Dims other = shape;
    for (int64_t& extent : other) extent = RandomIn(random_, 0, 2) == 0 ? 1 : extent;
    if (RandomIn(random_, 0, 2) == 0)
      return absl::StrCat("cast", Matrices(shape), " to=", OneOf({"u8", "bf16", "f64"}));
    return absl::StrCat(OneOf({"sub", "lt"}), Matrices(shape), Matrices(other));
  }

  std::string Reduction() {
    return absl::StrCat(OneOf({"sum", "mean", "max", "min"}),
                        Matrices({Size(100), Size(9000), Size(9000)}),
                        " axes=", OneOf({"0", "1", "2", "0,1", "0,2", "1,2", "0,1,2"}));
  }

  std::string Rows() {
    const int64_t width = Size(20000);
    const std::string x = Matrices({Size(4), Size(300), width});
    return OneOf({"softmax" + x, "rms_norm" + x + Dense({width}),
                  "layer_norm" + x + Dense({width}) + Dense({width})});
  }

  std::string Product() {
    const int64_t batch = Size(5);
    const int64_t n = Size(3000);
    const int64_t k = Size(20000);
    const std::string x = Matrices({batch, Size(RandomIn(random_, 0, 1) == 0 ? 16 : 1200), k});
    const std::string bias = Dense({n});
    if (dtype_ == "f32") dtype_ = OneOf({"f32", "f32", "f16", "bf16"});
    const std::string w = Matrices({RandomIn(random_, 0, 1) == 0 ? 1 : batch, k, n});
    return OneOf({"matmul" + x + w, "linear" + x + w + OneOf({bias, bias, ""}) + " act=silu"});
  }

  std::string Attention() {
    const Dims keys = {Size(3), Size(3), Size(1500), Size(140)};
    const Dims queries = {keys[0], keys[1] * Size(8), Size(400), keys[3]};
    const std::string mask = OneOf({"", "", Matrices({queries[2], keys[2]}),
                                    " bool:" + FormatShape({keys[0], 1, queries[2], keys[2]})});
    return absl::StrCat("attention", Dense(queries), Dense(keys),
                        Dense({keys[0], keys[1], keys[2], Size(140)}), mask,
                        " causal=", OneOf({"true", "false"}));
  }

  std::string Convolution() {
    const int64_t groups = Size(6);
    const int64_t channels = Size(200);
    const int64_t filters = groups * Size(100);
    return absl::StrCat("conv2d", Dense({Size(3), groups * channels, Size(150), Size(150)}),
                        Dense({filters, channels, Size(7), Size(7)}), OneOf({"", Dense({filters})}),
                        " groups=", groups, " stride=", Size(3), ",", Size(3),
                        " padding=", Size(4) - 1, ",", Size(4) - 1, " dilation=", Size(3), ",",
                        Size(2),
                        takes_channels_last_ ? OneOf({"", "", " channels_last=true"}) : "");
  }

  int64_t Size(int64_t most) {
    const double exponent = std::uniform_real_distribution<double>(0, 1)(random_);
    return static_cast<int64_t>(std::pow(most + 1, exponent));
  }
  std::string OneOf(const std::vector<std::string>& words) {
    return words[RandomIn(random_, 0, std::ssize(words) - 1)];
  }
  std::string Dense(const Dims& shape) const {
    return absl::StrCat(" ", dtype_, ":", FormatShape(shape));
  }
  std::string Matrices(const Dims& shape) { return Dense(shape) + OneOf({"", "", ":T"}); }

  std::mt19937_64& random_;
  bool takes_channels_last_;
  std::string dtype_;
};

inline CheckedProblem RandomProblem(std::mt19937_64& random, double most_flops, int64_t most_bytes,
                                    bool takes_channels_last = false) {
  while (true) {
    absl::StatusOr<CheckedProblem> problem =
        ParseProblem(ProblemWriter(random, takes_channels_last).Any());
    if (problem.ok() && problem->inference().flops < most_flops &&
        problem->TensorBytes() < most_bytes)
      return *std::move(problem);
  }
}

}  // namespace kjudge
