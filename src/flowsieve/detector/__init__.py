"""Scoring with an exported model. Nothing here imports TensorFlow."""
