"""Crypto-mining: the model of behaviour, and weighing what it says with the exporter's evidence."""
