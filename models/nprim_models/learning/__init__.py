"""Datasets, Npe2eNet, training and policy files."""
