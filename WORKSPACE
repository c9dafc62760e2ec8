workspace(name = "tf_ops")

load("//build_support:tensorflow.bzl", "installed_tensorflow")

installed_tensorflow(name = "tensorflow")
