"""The former home of these, until their users import them from pipeline.py and cost.py."""

from ngauto.models.cost import shape_after_steps
from ngauto.models.pipeline import FittedPipeline

__all__ = ["FittedPipeline", "shape_after_steps"]
