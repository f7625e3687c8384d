"""Loading and running ONNX models."""
