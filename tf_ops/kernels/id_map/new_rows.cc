#include "tf_ops/kernels/id_map/new_rows.h"

#include <cstring>
#include <vector>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace tf_ops::id_map {
namespace {

constexpr int64_t kParts = 4, kTask = 1024;

// Copies the parts of rows. Whole cache lines bypass the cache, so they are not read first.
class Writer {
 public:
  explicit Writer(Matrix to)
      : bypasses_(reinterpret_cast<uintptr_t>(to.data) % 64 == 0 && to.row_bytes() % 64 == 0) {}

#if defined(__SSE2__)
  ~Writer() { _mm_sfence(); }
#endif

  // For so few bytes, a call of memcpy would take longer than the copy.
  void Copy(char* to, const char* from, int64_t bytes) const {
    int64_t i = 0;
#if defined(__SSE2__)
    for (; bypasses_ && i < bytes; i += 16) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
    }
#endif
    for (; i + 16 <= bytes; i += 16) std::memcpy(to + i, from + i, 16);
    for (; i < bytes; i += 2) std::memcpy(to + i, from + i, 2);
  }

 private:
  const bool bypasses_;
};

// Calls write(writer, i) for each i below `count`.
template <typename Write>
void ForEachRow(int64_t count, Matrix to, const cpu::Pool& pool, Write write) {
  pool.Run((count + kTask - 1) / kTask, pool.ThreadsFor(count * to.width / 4), [&](int64_t task) {
    const Writer writer(to);
    for (int64_t i = task * kTask; i < std::min(count, (task + 1) * kTask); ++i) write(writer, i);
  });
}

}  // namespace

void WriteFirstVectors(Span<const int64_t> ids, const char* samples, const int64_t* rows, Matrix to,
                       const cpu::Pool& pool) {
  int64_t starts[kParts + 1];
  for (int part = 0; part <= kParts; ++part)
    starts[part] = to.width * part / kParts * to.element_bytes;
  const int64_t bytes = to.row_bytes();
  ForEachRow(ids.size, to, pool, [=](const Writer& writer, int64_t i) {
    char* const row = to.data + (rows ? rows[i] : i) * bytes;
    uint64_t hash = Hash(~ids[i]);
    for (int part = 0; part < kParts; ++part, hash /= kSamples) {
      writer.Copy(row + starts[part], samples + hash % kSamples * bytes + starts[part],
                  starts[part + 1] - starts[part]);
    }
  });
}

void FillRows(Span<const int64_t> rows, const char* value, Matrix to, const cpu::Pool& pool) {
  if (rows.size == 0) return;
  const int64_t bytes = to.row_bytes();
  std::vector<char> row(bytes);
  for (int64_t i = 0; i < bytes; i += to.element_bytes)
    std::memcpy(&row[i], value, to.element_bytes);
  ForEachRow(rows.size, to, pool, [=, from = row.data()](const Writer& writer, int64_t i) {
    writer.Copy(to.data + rows[i] * bytes, from, bytes);
  });
}

}  // namespace tf_ops::id_map
