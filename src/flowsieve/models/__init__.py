"""Specs, feature encodings, networks and their ONNX graphs."""
