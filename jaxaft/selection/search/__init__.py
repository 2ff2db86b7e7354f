"""Searches a plan's candidates in the data and in each resample."""
