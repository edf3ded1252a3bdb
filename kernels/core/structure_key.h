#pragma once

#include <optional>
#include <span>
#include <string>

#include "kernels/core/op.h"
#include "kernels/core/operand.h"

namespace kjudge {

// Makes an opaque token that is equal for problems which one specialised kernel would serve.
// Nothing else parses it. Implementations are thread-safe.
class StructureKeyProvider {
 public:
  virtual ~StructureKeyProvider() = default;
  virtual std::optional<std::string> KeyFor(OpClass op_class,
                                            std::span<const OperandDescription> operands,
                                            absl::string_view architecture) const = 0;
};

// Keys by layout class, vector width, inner divisibility, index width and coarse size.
class LayoutKeyProvider final : public StructureKeyProvider {
 public:
  std::optional<std::string> KeyFor(OpClass op_class, std::span<const OperandDescription> operands,
                                    absl::string_view architecture) const override;
};

class NullKeyProvider final : public StructureKeyProvider {
 public:
  std::optional<std::string> KeyFor(OpClass /*op_class*/,
                                    std::span<const OperandDescription> /*operands*/,
                                    absl::string_view /*architecture*/) const override {
    return std::nullopt;
  }
};

}  // namespace kjudge
