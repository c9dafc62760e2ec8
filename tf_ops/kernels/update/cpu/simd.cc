// Fills the table of one instruction set.
#include "tf_ops/kernels/cpu/isa.h"
#include "tf_ops/kernels/cpu/simd/formats.h"
#include "tf_ops/kernels/factored_moment/simd.cc"
#include "tf_ops/kernels/update/cpu/program_loop.h"
#include "tf_ops/kernels/update/cpu/rule_loops.h"
#include "tf_ops/kernels/cross_entropy/simd.cc"
#include "tf_ops/kernels/norms/simd.cc"
#include "tf_ops/kernels/update/rules/all.h"

namespace tf_ops::cpu::TF_OPS_ISA {

template <typename T, typename... Rules>
const RuleLoops<T>* LoopsOfRules(rules::List<Rules...>) {
  static constexpr RuleLoops<T> kTable[] = {LoopsOfRule<Rules, T>()...};
  return kTable;
}

template <typename T>
Loops<T> MakeLoops() {
  return {LoopsOfRules<T>(rules::All()),
          {InterpretRuns<T>, nullptr},
          {LoadTile<T, false>, LoadTile<T, true>, StoreTile<T>, StoreTileStochastically<T>},
          kSoftmaxLoops<T>,
          SumSquares<T>,
          CountZeroBytes,
          AddSquares<T>,
          Multiply<T>};
}

template Loops<float> MakeLoops();
template Loops<double> MakeLoops();

}  // namespace tf_ops::cpu::TF_OPS_ISA
