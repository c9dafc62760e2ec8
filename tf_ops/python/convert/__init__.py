"""From stock's optimizers, losses and models to ours."""
