// One binary for every CPU. Each file named simd.cc is compiled once for each instruction set, and
// the rest of the library reaches it only through a table of functions:
//
//   simd.h   template <typename T> struct MyLoops {
//              T (*sum)(const T*, int64_t);
//              template <Isa> static MyLoops Make();
//            };
//   simd.cc  template <typename T> template <Isa>
//            MyLoops<T> MyLoops<T>::Make() { return {TF_OPS_ISA::Sum<T>}; }
//            TF_OPS_INSTANTIATE(MyLoops);
//   cpu.cc   Active<MyLoops<T>>().sum(values, size)
//
// All else in simd.cc belongs in the namespace tf_ops::cpu::TF_OPS_ISA.
#pragma once

#include <string>
#include <vector>

namespace tf_ops::cpu {

enum class Isa { baseline, avx2, avx512 };  // As TF_OPS_ISA spells them.

std::string IsaName(Isa isa);

// Those that this CPU runs, slowest first.
std::vector<Isa> SupportedIsas();

// The last of those, unless the environment's TF_OPS_ISA names another.
Isa ActiveIsa();

template <typename Table>
const Table& Active() {
  static const Table table = [] {
#if defined(__x86_64__) && !defined(TF_OPS_BASELINE_ONLY)
    if (ActiveIsa() == Isa::avx512) return Table::template Make<Isa::avx512>();
    if (ActiveIsa() == Isa::avx2) return Table::template Make<Isa::avx2>();
#endif
    return Table::template Make<Isa::baseline>();
  }();
  return table;
}

#define TF_OPS_INSTANTIATE(Table)                              \
  template Table<float> Table<float>::Make<Isa::TF_OPS_ISA>(); \
  template Table<double> Table<double>::Make<Isa::TF_OPS_ISA>()

}  // namespace tf_ops::cpu
