#include "kernels/core/device_class.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/utf8.h"

namespace kjudge {
namespace {

// Lower case with single dashes between words, so that a class needs no shell quoting.
std::string Slug(absl::string_view text) {
  std::string slug;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || IsBeyondAscii(c) || c == '.' || c == '_') {
      slug.push_back(absl::ascii_tolower(c));
    } else if (!slug.empty() && slug.back() != '-') {
      slug.push_back('-');
    }
  }
  if (slug.ends_with('-')) slug.pop_back();
  return slug;
}

}  // namespace

std::string DeviceClass::Name() const {
  std::string name = absl::StrCat(Slug(backend), "/", Slug(model), "/", Slug(architecture));
  if (cache_bytes > 0) absl::StrAppend(&name, "/", cache_bytes / 1024, "k");
  if (multiprocessors > 0) absl::StrAppend(&name, "/", multiprocessors, "sm");
  if (!driver.empty()) absl::StrAppend(&name, "/", Slug(driver));
  return name;
}

}  // namespace kjudge
