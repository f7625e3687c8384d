"""Nodes that behave unlike their own past: sampling them, and scoring the samples."""
