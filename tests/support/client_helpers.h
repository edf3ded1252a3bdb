#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "client/client.h"

namespace kjudge {

inline bool Eventually(const std::function<bool()>& condition) {
  for (int i = 0; i < 3000 && !condition(); ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return condition();
}

inline Query QueryOf(const std::string& line) { return Query::Parse(line).value(); }

template <typename T>
InputBuffer BytesIn(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}
template <typename T>
OutputBuffer BytesOut(std::vector<T>& values) {
  return std::as_writable_bytes(std::span(values));
}

}  // namespace kjudge
