"""`forewarn hint`: what the alerter expects of a job that is not submitted yet.

It runs before every submission, so nothing here may import anything that is slow to load.
"""
