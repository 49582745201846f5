"""Faults put into one stage between a model and its verdict, each chosen by a seed."""
