"""Two alerters that send the same alerts. The second, which has `alerter.models_from`, calls the first."""
