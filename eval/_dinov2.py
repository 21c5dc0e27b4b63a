"""Features by the frozen DINOv2-small (Oquab et al.)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from fundusbench.nn import pretrained
from fundusbench.nn.pointwise import Linear
from fundusbench.nn.tensors import to_tensor
from fundusbench.precision import disable_tf32
from fundusbench.task import Images

PATCH, HEAD_WIDTH = 14, 64
LARGEST = 252  # smaller images are not enlarged
BATCH = 16
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # each channel's mean and spread


@torch.no_grad()
def features(images: Images, device: str) -> NDArray[np.float32]:
    """N×3×384: the class token, and the mean and the maximum of the patch tokens."""
    network = Dinov2(pretrained.load("dinov2_small")).to(device).eval()
    side, found = min(LARGEST, images.shape[1] // PATCH * PATCH), []
    with disable_tf32():
        for start in range(0, len(images), BATCH):
            batch = to_tensor(images[start : start + BATCH], torch.device(device))
            tokens = network(F.interpolate(batch, side, mode="bicubic", antialias=True))
            found.append(torch.stack([tokens[:, 0], tokens[:, 1:].mean(1), tokens[:, 1:].amax(1)], 1).cpu())
    return torch.cat(found).numpy()


class Dinov2(nn.Module):
    """From weights under the names that Hugging Face's file gives them."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.token = nn.Parameter(weights["embeddings.cls_token"])
        self.positions = nn.Parameter(weights["embeddings.position_embeddings"])
        width = self.token.shape[-1]
        self.patches, self.norm = nn.Conv2d(3, width, PATCH, PATCH), nn.LayerNorm(width, 1e-6)
        self.patches.load_state_dict(under("embeddings.patch_embeddings.projection.", weights))
        self.norm.load_state_dict(under("layernorm.", weights))
        depth = sum(key.endswith("norm1.bias") for key in weights)
        self.blocks = nn.Sequential(
            *(Block(under(f"encoder.layer.{each}.", weights)) for each in range(depth))
        )

    def forward(self, images: Tensor) -> Tensor:
        mean, spread = images.new_tensor(IMAGENET).view(2, 3, 1, 1)
        patches = self.patches((images - mean) / spread)
        side = round((self.positions.shape[1] - 1) ** 0.5)
        grid = F.interpolate(
            self.positions[:, 1:].mT.unflatten(2, (side, side)), patches.shape[2:], mode="bicubic"
        )
        token = (self.token + self.positions[:, :1]).expand(len(images), -1, -1)
        return self.norm(self.blocks(torch.cat([token, (patches + grid).flatten(2).mT], 1)))


class Block(nn.Module):
    """A transformer layer. Each branch's scale is folded into its last linear map."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        hidden, width = weights["mlp.fc1.weight"].shape
        with torch.device("meta"):
            self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
            self.qkv, self.project = Linear(width, 3 * width), Linear(width, width)
            self.widen, self.narrow = Linear(width, hidden), Linear(hidden, width)
        state: dict[str, Tensor] = {}
        for end in ("weight", "bias"):
            maps = [weights[f"attention.attention.{name}.{end}"] for name in ("query", "key", "value")]
            first, second = (weights[f"layer_scale{each}.lambda1"].diag() for each in (1, 2))
            state |= {
                f"qkv.{end}": torch.cat(maps),
                f"project.{end}": first @ weights[f"attention.output.dense.{end}"],
                f"widen.{end}": weights[f"mlp.fc1.{end}"],
                f"narrow.{end}": second @ weights[f"mlp.fc2.{end}"],
                f"norm1.{end}": weights[f"norm1.{end}"],
                f"norm2.{end}": weights[f"norm2.{end}"],
            }
        self.load_state_dict(state, assign=True)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.qkv(self.norm1(tokens)).unflatten(2, (3, -1, HEAD_WIDTH))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.project(attended)
        return tokens + self.narrow(F.gelu(self.widen(self.norm2(tokens))))


def under(prefix: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
