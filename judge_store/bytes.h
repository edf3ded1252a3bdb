#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>

#include "absl/strings/string_view.h"

namespace kjudge {

// The store's value encoding. Numbers are LEB128 varints of their bits; strings and lists have a
// length first; a struct is its fields in order. A writer and a reader share one description of
// each struct, `Fields(archive, value)`, so that they cannot disagree.

template <typename T>
concept ByteScalar = std::is_integral_v<T> || std::is_enum_v<T>;

template <typename T>
concept ByteList = requires(T list) { list.emplace_back(); };

class ByteWriter {
 public:
  template <typename... T>
  void operator()(const T&... values) {
    (Put(values), ...);
  }

  // The counterparts of ByteReader's.
  static bool HasTail(bool is_written) { return is_written; }
  static void Require(bool /*valid*/) {}

  std::string Take() { return std::move(bytes_); }

 private:
  template <typename T>
  void Put(const T& value) {
    if constexpr (ByteScalar<T>) {
      auto bits = static_cast<uint64_t>(value);
      for (; bits >= 0x80; bits >>= 7) bytes_.push_back(static_cast<char>(bits | 0x80));
      bytes_.push_back(static_cast<char>(bits));
    } else if constexpr (ByteList<T>) {
      Put(value.size());
      for (const auto& item : value) Put(item);
    } else {
      Fields(*this,
             const_cast<T&>(value));  // Only read, through the description shared with the reader.
    }
  }
  void Put(double value) { Put(std::bit_cast<uint64_t>(value)); }
  void Put(const std::string& value) {
    Put(value.size());
    bytes_ += value;
  }
  template <typename T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }

  std::string bytes_;
};

class ByteReader {
 public:
  explicit ByteReader(absl::string_view bytes) : rest_(bytes) {}

  template <typename... T>
  void operator()(T&... values) {
    (Get(values), ...);
  }

  // Whether an optional last field follows.
  bool HasTail(bool /*is_written*/) const { return !Complete(); }
  void Require(bool valid) { failed_ |= !valid; }
  // Whether everything read was there, and nothing is left.
  bool Complete() const { return !failed_ && rest_.empty(); }

 private:
  uint64_t Varint() {
    uint64_t bits = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      bits |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return bits;
    }
    failed_ = true;
    return 0;
  }
  size_t Length() {
    const uint64_t length = Varint();
    Require(length <= rest_.size());
    return failed_ ? 0 : length;
  }

  template <typename T>
  void Get(T& value) {
    if constexpr (ByteScalar<T>) {
      value = static_cast<T>(Varint());
    } else if constexpr (ByteList<T>) {
      for (size_t left = Length(); left > 0; --left) Get(value.emplace_back());
    } else {
      Fields(*this, value);
    }
  }
  void Get(double& value) { value = std::bit_cast<double>(Varint()); }
  void Get(std::string& value) {
    const size_t length = Length();
    value.assign(rest_.data(), length);
    rest_.remove_prefix(length);
  }
  template <typename T>
  void Get(std::optional<T>& value) {
    if (Varint() != 0) Get(value.emplace());
  }

  absl::string_view rest_;
  bool failed_ = false;
};

}  // namespace kjudge
