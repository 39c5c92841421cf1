"""Metrics, intervals and figures: arrays in, values out."""
