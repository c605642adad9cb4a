"""Runs an encoder on texts or photos. Importing this module takes seconds, so it is imported where it is used."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Resampling
from torch.nn.functional import normalize

from ngauto.errors import InputError
from ngauto.io import images
from ngauto.pretrained.alterations import alter
from ngauto.pretrained.hub import read_json
from ngauto.pretrained.settings import Embedding
from ngauto.utils.arrays import Array, Index

BATCH_TOKENS = {"cpu": 1024, "cuda": 16_384}  # on a CPU, larger batches only leave its cache
PIXELS_PER_TOKEN = 16**2  # roughly, to size batches of photos
MAX_CHARACTERS_PER_TOKEN = 12  # the tokenizer is spared the rest of a long text
# The last layer is specialised to its pretraining task. The one at this depth keeps more that other tasks can use.
MIDDLE_DEPTH = 2 / 3
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
E5_PREFIX = "query: "  # which the E5 encoders were trained to expect


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def has_fast_bfloat16() -> bool:
    """Whether the hardware computes in bfloat16, which is then about 3 times as fast. Emulated, it is far slower."""
    if device() == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


class Network(ABC):
    """A loaded encoder, with its preprocessing and pooling."""

    def __init__(self, folder: Path, exact: bool) -> None:
        transformers.logging.set_verbosity_error()  # it would list the weights of every head that goes unused
        transformers.logging.disable_progress_bar()
        self.dtype = torch.bfloat16 if has_fast_bfloat16() and not exact else torch.float32
        self.model = _load(transformers.AutoModel, folder, dtype=self.dtype, use_safetensors=True).to(device()).eval()

    @abstractmethod
    def batches(self, cells: Array, embedding: Embedding) -> Iterator[Index]:
        """The positions of the cells, in batches of about equal work."""

    @abstractmethod
    def forward(self, cells: Array, embedding: Embedding) -> Any:
        """A float32 tensor with a vector of length 1 for each cell."""

    def encode(self, cells: Array, embedding: Embedding) -> Array:
        batches = list(self.batches(cells, embedding))
        with torch.inference_mode():
            vectors = np.vstack([self.forward(cells[batch], embedding).cpu().numpy() for batch in batches])
        in_order: Array = vectors[np.argsort(np.concatenate(batches))]
        return in_order

    def use_threads(self, threads: int) -> None:
        torch.set_num_threads(threads)

    def mixed_precision(self, enabled: bool = True) -> Any:
        """A context in which float32 weights compute in bfloat16, where that is fast."""
        return torch.autocast(device(), torch.bfloat16, enabled=enabled and has_fast_bfloat16())

    def add_to_weights(self, changes: Mapping[str, Array]) -> None:
        weights = dict(self.model.named_parameters())
        if changes.keys() - weights.keys():
            raise InputError(
                f"transformers {transformers.__version__} names the encoder's weights differently from the version "
                "that fine-tuned this model. Install that version, or run `ngauto refit`."
            )
        for name, change in changes.items():
            weights[name].data = weights[name].data + torch.tensor(change, device=device())


class TextNetwork(Network):
    def __init__(self, folder: Path, exact: bool) -> None:
        super().__init__(folder, exact)
        if self.model.config.is_encoder_decoder:
            self.model = self.model.get_encoder()
        self.tokenizer = _load(transformers.AutoTokenizer, folder)
        self.tokenizer.padding_side = "right"
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        self.prefix = E5_PREFIX if re.search(r"\be5-(small|base|large)", str(folder)) else ""
        self.pools_first_token = read_json(folder / "1_Pooling" / "config.json").get("pooling_mode_cls_token")
        # RoBERTa and MPNet keep two of their positions for padding.
        positions = getattr(self.model.config, "max_position_embeddings", self.tokenizer.model_max_length) - 2
        self.max_tokens = min(self.tokenizer.model_max_length, positions)

    def _tokenize(self, cells: Array, embedding: Embedding, **options: Any) -> Any:
        texts = [self.prefix + text[: MAX_CHARACTERS_PER_TOKEN * embedding.size] for text in cells]
        return self.tokenizer(texts, truncation=True, max_length=min(embedding.size, self.max_tokens), **options)

    def batches(self, cells: Array, embedding: Embedding) -> Iterator[Index]:
        """Texts of like length go together, so that little is padding."""
        lengths = np.array([len(tokens) for tokens in self._tokenize(cells, embedding)["input_ids"]])
        longest_first = np.argsort(-lengths, kind="stable")
        while len(longest_first):
            count = max(BATCH_TOKENS[device()] // max(int(lengths[longest_first[0]]), 1), 1)
            yield longest_first[:count]
            longest_first = longest_first[count:]

    def forward(self, cells: Array, embedding: Embedding) -> Any:
        tokens = self._tokenize(cells, embedding, padding=True, return_tensors="pt").to(device())
        layers = self.model(**tokens, output_hidden_states=True).hidden_states
        is_token = tokens["attention_mask"][..., None]

        def mean(states: Any) -> Any:
            return normalize((states.float() * is_token).sum(dim=1))

        last = normalize(layers[-1][:, 0].float()) if self.pools_first_token else mean(layers[-1])
        return normalize(last + mean(layers[round(MIDDLE_DEPTH * (len(layers) - 1))]))


class ImageNetwork(Network):
    def __init__(self, folder: Path, exact: bool) -> None:
        super().__init__(folder, exact)
        self.model = getattr(self.model, "vision_model", self.model)
        # Read here, since transformers' own image processors need torchvision.
        preprocessing = read_json(folder / "preprocessor_config.json")
        self.mean = np.array(preprocessing.get("image_mean", IMAGENET_MEAN), dtype=np.float32)
        self.std = np.array(preprocessing.get("image_std", IMAGENET_STD), dtype=np.float32)
        must_be_told = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if must_be_told else {}

    def batches(self, cells: Array, embedding: Embedding) -> Iterator[Index]:
        count = max(BATCH_TOKENS[device()] * PIXELS_PER_TOKEN // embedding.size**2, 1)
        yield from np.split(np.arange(len(cells)), range(count, len(cells), count))

    def forward(self, cells: Array, embedding: Embedding) -> Any:
        pixels = (np.stack([pixels_of(path, embedding) for path in cells]) / np.float32(255) - self.mean) / self.std
        batch = torch.from_numpy(pixels).permute(0, 3, 1, 2).to(device(), self.dtype)
        states = self.model(pixel_values=batch, **self.options).last_hidden_state.float()
        if states.ndim == 4:  # a convolutional network's feature maps
            return normalize(states.mean(dim=(2, 3)))
        # The class token sees the subject, and the mean of the patches the whole scene.
        return normalize(normalize(states[:, 0]) + normalize(states[:, 1:].mean(dim=1)))


def pixels_of(path: str, embedding: Embedding) -> Array:
    """The whole photo, squeezed to a square: a centre crop could cut its subject off."""
    side = embedding.size
    picture = images.decode(path, side)
    if embedding.alterations:
        picture.thumbnail((2 * side, 2 * side))
        picture = alter(picture, embedding.alterations, np.random.default_rng(images.digests([path])))
    return np.asarray(picture.resize((side, side), Resampling.BICUBIC, reducing_gap=3))


def load_network(folder: Path, embedding: Embedding, exact: bool) -> Network:
    return (TextNetwork if embedding.reads == "text" else ImageNetwork)(folder, exact)


def _load(auto_class: Any, folder: Path, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(folder, trust_remote_code=False, local_files_only=True, **options)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"The encoder in {folder} cannot be loaded: {str(error).strip().splitlines()[0]}") from None
