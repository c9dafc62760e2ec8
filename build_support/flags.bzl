# The compiler's flags, for library.mk, the native checks and Bazel. This file is both Starlark and
# make, so it may hold only comments and lines of the form NAME = "flags".

EVERYWHERE = "-std=c++17"
RELEASE = "-O2 -DNDEBUG"

# What TensorFlow 2.22 deprecates is all that 2.20 has.
HOST = "-fPIC -fvisibility=hidden -fvisibility-inlines-hidden -Wall -Wno-deprecated-declarations"

# GCC warns of uninitialised values in its own AVX-512 header, and of attributes on Eigen's packets.
SIMD = "-DEIGEN_FAST_MATH=0 -ffp-contract=fast -fopenmp-simd -Wno-uninitialized -Wno-maybe-uninitialized -Wno-ignored-attributes -Wno-psabi"

# A renamed Eigen for each instruction set keeps the linker from sharing code between two of them.
ISA_baseline = "-DTF_OPS_ISA=baseline -DEigen=Eigen_baseline"
ISA_avx2 = "-DTF_OPS_ISA=avx2 -DEigen=Eigen_avx2 -mavx2 -mfma -mf16c"
ISA_avx512 = "-DTF_OPS_ISA=avx512 -DEigen=Eigen_avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512dq -mavx512bw -mavx512vl"

CUDA_COMPILE = "--expt-relaxed-constexpr -Xcompiler -fPIC,-fvisibility=hidden -Wno-deprecated-gpu-targets"

# These come before TensorFlow's libraries, which export a part of libstdc++ that differs by build.
LINK = "-Wl,-z,defs -Wl,--exclude-libs,ALL -lstdc++ -lm"
