"""Inputs as streams of rows: one protocol, and a module for each format."""
