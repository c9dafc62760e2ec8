// The wording of errors.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace tf_ops {

inline constexpr char kOpPrefix[] = "TfOps>";

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The status with the op's name in front of its message.
inline absl::Status InOp(absl::string_view op, const absl::Status& status,
                         absl::string_view suffix = "") {
  if (status.ok()) return status;
  return absl::Status(status.code(), absl::StrCat(absl::StripPrefix(op, kOpPrefix), ": ",
                                                  status.message(), suffix));
}

}  // namespace tf_ops
