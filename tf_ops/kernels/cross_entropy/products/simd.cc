#include "tf_ops/kernels/cross_entropy/products/simd.h"

#include <limits>

#include "tf_ops/kernels/cpu/simd/vec.h"

namespace tf_ops::cpu::TF_OPS_ISA {

// Two sums for each of so many rows fill three quarters of the registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRowsAtOnce = 12;
#else
constexpr int kRowsAtOnce = 6;
#endif

template <typename T, int kRows>
TF_OPS_INLINE void MultiplyRows(const PanelProduct<T>& product, int64_t first) {
  using V = Vec<T>;
  const int64_t row_step = product.row_step, step = product.step, stride = product.right.stride;
  const T *left = product.left + first * row_step, *right = product.right.data;
  T* const out = product.out.data + first * product.out.stride;
  V low[kRows], high[kRows];
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r) {
    low[r] = high[r] = 0;
    __builtin_prefetch(out + r * product.out.stride, 1);
  }
#pragma GCC unroll 2
  for (int64_t k = product.right.rows; k > 0; --k, left += step, right += stride) {
    const V a = V::Load(right), b = V::Load(right + V::kLanes);
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      const V factor = left[r * row_step];
      low[r] = MultiplyAdd(factor, a, low[r]);
      high[r] = MultiplyAdd(factor, b, high[r]);
    }
  }
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r) {
    T* const to = out + r * product.out.stride;
    (product.adds ? low[r] + V::Load(to) : low[r]).Store(to);
    (product.adds ? high[r] + V::Load(to + V::kLanes) : high[r]).Store(to + V::kLanes);
  }
}

template <typename T>
void MultiplyPanel(const PanelProduct<T>& given) {
  const PanelProduct<T> product = given;
  const int64_t rows = product.out.rows;
  int64_t r = 0;
  for (; r + kRowsAtOnce <= rows; r += kRowsAtOnce) MultiplyRows<T, kRowsAtOnce>(product, r);
  for (; r + 4 <= rows; r += 4) MultiplyRows<T, 4>(product, r);
  for (; r < rows; ++r) MultiplyRows<T, 1>(product, r);
}

template <typename T>
void DotPanels(Panel<const T> a, const T* b, T* out) {
  using V = Vec<T>;
  for (const int lane : {0, V::kLanes}) {
    V sum = 0;
    for (int64_t i = lane; i < a.rows * a.stride; i += a.stride)
      sum = MultiplyAdd(V::Load(a.data + i), V::Load(b + i), sum);
    sum.Store(out + lane);
  }
}

template <typename T, bool kCounts>
TF_OPS_INLINE void ScoreLanes(Panel<T> panel, const Scoring<T>& scoring, int lane) {
  using V = Vec<T>;
  using Keys = decltype(V::Mask::lanes);
  const auto keys_at = [lane](const Key<T>* from) {
    Keys keys;
    std::memcpy(&keys, from + lane, sizeof(keys));
    return keys;
  };
  const Keys keys = keys_at(scoring.keys),
             earlier = kCounts ? keys_at(scoring.earlier_below) : keys;
  const V low = kCounts ? V::Load(scoring.low + lane) : 0,
          lowest = std::numeric_limits<T>::lowest();
  const V high = kCounts ? V::Load(scoring.high + lane) : 0;
  Keys not_below = {}, above = {};  // A true lane is -1.
  for (int64_t r = 0; r < panel.rows; ++r) {
    T* const at = panel.data + r * panel.stride + lane;
    const V logit = scoring.bias ? V::Load(at) + scoring.bias[r] : V::Load(at);
    const Keys key = Keys{} + scoring.row_keys[r], is_kept = keys != key;
    Select(typename V::Mask{is_kept}, logit, V(-INFINITY)).Store(at);
    if constexpr (kCounts) {
      const Keys counts = is_kept & (Select(logit > lowest, logit, lowest) >= low).lanes;
      not_below -= counts;
      above -= counts & ((logit > high).lanes | (key < earlier));
    }
  }
  for (int i = 0; kCounts && i < V::kLanes; ++i) {
    scoring.not_below[lane + i] = not_below[i];
    scoring.above[lane + i] = above[i];
  }
}

template <typename T>
void ScorePanel(Panel<T> panel, const Scoring<T>& given) {
  const Scoring<T> scoring = given;
  for (const int lane : {0, Vec<T>::kLanes})
    scoring.low ? ScoreLanes<T, true>(panel, scoring, lane)
                : ScoreLanes<T, false>(panel, scoring, lane);
}

template <typename T>
void ExponentiatePanel(Panel<T> panel, T* max, T* sum) {
  using V = Vec<T>;
  T* const end = panel.data + panel.rows * panel.stride;
  V largest[2] = {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::lowest()};
  V total[2] = {0, 0};
  for (const T* row = panel.data; row != end; row += panel.stride) {
    largest[0] = Max(largest[0], V::Load(row));
    largest[1] = Max(largest[1], V::Load(row + V::kLanes));
  }
  for (T* row = panel.data; row != end; row += panel.stride) {
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      const V exp = Exp(V::Load(row + half * V::kLanes) - largest[half]);
      exp.Store(row + half * V::kLanes);
      total[half] = total[half] + exp;
    }
  }
  for (int half = 0; half < 2; ++half) {
    largest[half].Store(max + half * V::kLanes);
    total[half].Store(sum + half * V::kLanes);
  }
}

template <typename T>
T ScaleRow(T* row, const T* factors, int64_t size) {
  using V = Vec<T>;
  V sum = 0;
  ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
    const V scaled = V::Load(row + i, lanes) * V::Load(factors + i, lanes);
    scaled.Store(row + i, lanes);
    sum = sum + scaled;
  });
  return sum.Sum();
}

}  // namespace tf_ops::cpu::TF_OPS_ISA

namespace tf_ops::cpu {

template <typename T>
template <Isa>
ProductLoops<T> ProductLoops<T>::Make() {
  using namespace TF_OPS_ISA;
  return {2 * Vec<T>::kLanes, MultiplyPanel<T>,     DotPanels<T>,
          ScorePanel<T>,      ExponentiatePanel<T>, ScaleRow<T>};
}

TF_OPS_INSTANTIATE(ProductLoops);

}  // namespace tf_ops::cpu
