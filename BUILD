# The op library with its CPU and XLA kernels, as library.mk makes it. See docs/installing.md.

COPTS = [
    "-std=c++17",
    "-O2",
    "-DNDEBUG",
    "-DTF_OPS_CUDA=0",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
    "-Wno-deprecated-declarations",
]

AVX2 = ["-mavx2", "-mfma", "-mf16c"]

ISAS = {
    "baseline": [],
    "avx2": AVX2,
    "avx512": AVX2 + ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}

config_setting(
    name = "x86_64",
    values = {"cpu": "k8"},
)

cc_library(
    name = "headers",
    textual_hdrs = glob(["tf_ops/**/*.h"]),
)

[
    cc_library(
        name = isa,
        srcs = glob(["tf_ops/kernels/cpu/simd/*.cc"]),
        copts = COPTS + flags + [
            "-DTF_OPS_ISA=" + isa,
            "-DEigen=Eigen_" + isa,
            "-DEIGEN_FAST_MATH=0",
            "-ffp-contract=fast",
            "-fopenmp-simd",
            "-w",
        ],
        deps = [":headers", "@tensorflow//:headers"],
    )
    for isa, flags in ISAS.items()
]

cc_binary(
    name = "libtf_ops.so",
    srcs = glob(["tf_ops/**/*.cc"], exclude = ["tf_ops/kernels/cpu/simd/**"]),
    copts = COPTS,
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [":baseline", ":headers", "@tensorflow"] + select({
        ":x86_64": [":avx2", ":avx512"],
        "//conditions:default": [],
    }),
)
