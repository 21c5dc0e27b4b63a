"""Fitting how poor a photograph looks, which sets how strongly its vessels are revealed."""

import numpy as np
import torch
from fundusbench.methods._reveal import Reveal
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from fundusbench.data.arrays import Part
from fundusbench.training.inference import batches

from .photographs import DEVICE

MIDDLING = 0.1  # the weight of DeepDRiD's good photographs, many of which have some haze or shadow too


@torch.no_grad()
def signs_in(part: Part, name: str, reveal: Reveal) -> np.ndarray:
    found = batches(part, [name, "mask"], DEVICE)
    return torch.cat([reveal.examine(images, (mask == 1).float())[2] for images, mask in found]).cpu().numpy()


def fit_poorness(reveal: Reveal, views: Part, sharp: Part) -> None:
    signs = np.concatenate([signs_in(views, "low", reveal), signs_in(sharp, "clean", reveal)])
    poor = [row["quality"] != "good" for row in views.rows]
    weights = [1 if each else MIDDLING for each in poor] + [1] * len(sharp)
    scaler = StandardScaler().fit(signs)
    model = LogisticRegression(C=3, max_iter=2000)
    model.fit(scaler.transform(signs), poor + [False] * len(sharp), weights)
    slopes = model.coef_ / scaler.scale_
    fitted = {"weight": slopes, "bias": model.intercept_ - slopes @ scaler.mean_}
    reveal.poorness.load_state_dict({name: torch.from_numpy(values) for name, values in fitted.items()})
