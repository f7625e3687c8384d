"""Making model files. Only this package imports scikit-learn."""
