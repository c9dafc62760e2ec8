# The op library with its CPU and XLA kernels, as library.mk makes it. See docs/installing.md.

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load(
    "//build_support:flags.bzl",
    "EVERYWHERE",
    "HOST",
    "ISA_avx2",
    "ISA_avx512",
    "ISA_baseline",
    "LINK",
    "RELEASE",
    "SIMD",
)

COPTS = " ".join([EVERYWHERE, RELEASE, HOST, "-DTF_OPS_CUDA=0"]).split(" ")

ISAS = {
    "baseline": ISA_baseline,
    "avx2": ISA_avx2,
    "avx512": ISA_avx512,
}

config_setting(
    name = "x86_64",
    constraint_values = ["@platforms//cpu:x86_64"],
)

cc_library(
    name = "headers",
    textual_hdrs = glob(["tf_ops/kernels/**/*.h"]),
)

[
    cc_library(
        name = isa,
        srcs = glob(["tf_ops/kernels/**/simd.cc"]),
        copts = COPTS + SIMD.split(" ") + flags.split(" "),
        deps = [":headers", "@tensorflow//:headers"],
    )
    for isa, flags in ISAS.items()
]

cc_binary(
    name = "libtf_ops.so",
    srcs = glob(["tf_ops/kernels/**/*.cc"], exclude = ["**/simd.cc"]),
    copts = COPTS,
    linkopts = LINK.split(" "),
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [":baseline", ":headers", "@tensorflow"] + select({
        ":x86_64": [":avx2", ":avx512"],
        "//conditions:default": [],
    }),
)
