"""A repository of the headers and libraries of the TensorFlow that $TF_OPS_PYTHON has."""

_QUERY = """
import tensorflow as tf
print(tf.sysconfig.get_lib(), *(f[2:] for f in tf.sysconfig.get_compile_flags() if f[:2] == "-D"), sep="\\n")
"""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    textual_hdrs = glob(["include/**"]),
    # The XLA headers include the two hash libraries by short paths.
    includes = ["include", "include/external/highwayhash", "include/external/farmhash_archive/src"],
)

cc_library(name = "tensorflow", srcs = {libraries}, defines = {defines}, deps = [":headers"])
"""

def _create(context):
    python = context.os.environ.get("TF_OPS_PYTHON", "python3")
    result = context.execute([python, "-c", _QUERY])
    if result.return_code != 0:
        fail("{} cannot import TensorFlow. Set TF_OPS_PYTHON to one that can.".format(python))
    lines = result.stdout.splitlines()
    libraries = ["libtensorflow_framework.so.2", "libtensorflow_cc.so.2"]
    for name in ["include"] + libraries:
        context.symlink(lines[0] + "/" + name, name)
    context.file("BUILD", _BUILD.format(libraries = libraries, defines = lines[1:]))

installed_tensorflow = repository_rule(_create, environ = ["TF_OPS_PYTHON"], local = True)
