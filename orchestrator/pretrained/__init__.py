"""Pretrained encoders for text and photos. Only networks.py and training.py import torch, on first use."""
