// Places in this source, for `tf_ops.explain`.
#pragma once

namespace tf_ops {

struct Location {
  const char* file = "";
  int line = 0;
};

// A string literal that knows where it was written.
struct Name {
  constexpr Name(const char* text, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : text(text), location{file, line} {}

  const char* text;
  Location location;
};

}  // namespace tf_ops
