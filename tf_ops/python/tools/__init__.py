"""What users run beside their training. No other part of the package imports these."""
