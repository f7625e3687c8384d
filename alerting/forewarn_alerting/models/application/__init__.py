"""Telling which application a job is, from its signature."""
