# Makes this folder a package, so that WORKSPACE can load tensorflow.bzl.
