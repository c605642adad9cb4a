"""Pretrained encoders for text and images. It needs the extra `pretrained`."""
