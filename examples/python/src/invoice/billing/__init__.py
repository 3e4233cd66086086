"""Prices and taxes."""
