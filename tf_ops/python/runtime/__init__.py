"""What every op family needs: the library, devices, dtypes, gradients and replicas."""
