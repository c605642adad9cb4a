"""The built-in encoders, and what any encoder costs to run.

All are under the Apache 2.0 or the MIT licence. docs/text-and-photos.md says why these were chosen.
"""

from dataclasses import dataclass
from typing import Any

from ngauto.pretrained.settings import DEFAULT_PIXELS, Reads

# What a convolutional network costs is not in its config. These are ResNet-50's figures.
CONVOLUTION_FLOPS = 8e9  # for a photo of DEFAULT_PIXELS
CONVOLUTION_STRIDE = 32


@dataclass(frozen=True)
class Encoder:
    name: str  # on Hugging Face, or the absolute path of a folder
    revision: str  # a commit, or a hash of the folder's files
    reads: Reads
    width: int  # of its vectors
    layers: int  # transformer layers; 0 for a convolutional network
    patch: int = CONVOLUTION_STRIDE  # pixels along the side of what becomes one token
    megabytes: int = 0  # to download, where that is known
    series: str = ""  # encoders that were trained alike, and so suit the same tasks

    @property
    def pinned(self) -> str:
        """How a recipe names it."""
        return f"{self.name}@{self.revision}"

    def text_flops(self, tokens: Any) -> Any:
        """A layer has 12 × width² weights, and attention adds a term that grows with the length."""
        return self.layers * tokens * (24 * self.width**2 + 4 * tokens * self.width)

    def image_flops(self, pixels: int) -> float:
        if not self.layers:
            return CONVOLUTION_FLOPS * (pixels / DEFAULT_PIXELS) ** 2
        return float(self.text_flops((pixels // self.patch) ** 2 + 1))


def _text(name: str, revision: str, width: int, layers: int, megabytes: int, series: str) -> Encoder:
    return Encoder(name, revision, "text", width, layers, megabytes=megabytes, series=series)


_ST = "sentence-transformers/"
# Each list runs from the cheapest. The series "all" tells topics and intents apart, and "e5" also tone.
ENGLISH = (
    _text(f"{_ST}all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", 384, 6, 91, "all"),
    _text("intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52", 384, 12, 134, "e5"),
    _text(f"{_ST}all-mpnet-base-v2", "e8c3b32edf5434bc2275fc9bab85f82640a19130", 768, 12, 438, "all"),
    _text("intfloat/e5-base-v2", "f52bf8ec8c7124536f0efb74aca902b2995e5bcd", 768, 12, 438, "e5"),
)
MULTILINGUAL = (
    _text(
        f"{_ST}paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42", 384, 12, 471, "multilingual",
    ),
    _text(
        f"{_ST}paraphrase-multilingual-mpnet-base-v2",
        "4328cf26390c98c5e3c738b4460a05b95f4911f5", 768, 12, 1112, "multilingual",
    ),
)  # fmt: skip
PHOTOS = (
    Encoder("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "image", 384, 12, 14, 88, "dinov2"),
    Encoder("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", "image", 768, 12, 14, 346, "dinov2"),
)
BUILT_IN = {encoder.pinned: encoder for encoder in (*ENGLISH, *MULTILINGUAL, *PHOTOS)}
