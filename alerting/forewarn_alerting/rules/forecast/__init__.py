"""Judging where series are heading. Every function works on all series at once, one to a row."""
