"""Pooling layers in the terms of one system each, translated into the common specs."""
