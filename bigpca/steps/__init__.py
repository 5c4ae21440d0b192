"""Preprocessing that a model stores and replays on later data, one file for each step."""
