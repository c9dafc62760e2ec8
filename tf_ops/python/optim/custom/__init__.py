"""`@tf_ops.rule`: update rules written in Python."""
