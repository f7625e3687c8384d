"""Commands that use rules without a running alerter."""
