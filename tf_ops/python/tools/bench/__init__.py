"""The benchmark: each row times our op beside its peers, and checks a target ratio."""
