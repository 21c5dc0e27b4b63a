"""Planning the data, and the methods in `methods/`."""

from typing import Any

from fundusbench.data.sources.catalogue import Photographs, Vessels
from fundusbench.errors import BenchError
from fundusbench.nn.pretrained import SOURCES
from fundusbench.planning.config import Config, External
from fundusbench.planning.datasets import describe, survey
from fundusbench.planning.jobs import Planned
from fundusbench.plugins import discovery
from fundusbench.plugins.discovery import MethodMeta, MetricMeta, Plugin, TaskMeta
from fundusbench.settings import TrainingSettings
from fundusbench.util.paths import PACKAGE
from fundusbench.util.validation import unknown, validate

SHIPPED_PATIENTS = PACKAGE / "weights/relight/patients.txt"
Inputs = dict[str, Planned]
Method = Plugin[MethodMeta] | External


class Plan:
    """Asking for a job plans it, once, along with all that it needs."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.jobs: dict[str, Planned] = {}
        self.datasets: dict[str, Photographs | Vessels] = {
            config.photographs: describe(config, config.photographs, Photographs),
            **{name: describe(config, name, Vessels) for name in config.vessels},
        }
        built_in, measurements = list(discovery.found("methods")), list(discovery.found("eval"))
        for name in config.settings.keys() - built_in:
            raise BenchError(f"settings: {unknown('method', name, built_in)}")
        for name in config.tasks.keys() - measurements:
            raise BenchError(f"tasks: {unknown('task', name, measurements)}")
        for name in config.external.keys() & built_in:
            raise BenchError(f"external.{name}: methods/ has a method of that name, so choose another")
        validate(TrainingSettings, config.training, "training")

        self.methods: dict[str, Method] = discovery.choose(
            "method",
            config.methods,
            [*built_in, *config.external],
            lambda name: config.external.get(name) or discovery.read_method(name),
        )
        chosen = discovery.choose("metric", config.metrics, measurements, discovery.read_measurement).values()
        self.tasks = [Plugin(p.name, p.module, p.meta) for p in chosen if isinstance(p.meta, TaskMeta)]
        self.metrics = [  # nothing is downloaded for a metric that the config does not name
            Plugin(p.name, p.module, p.meta)
            for p in chosen
            if isinstance(p.meta, MetricMeta) and (p.name in config.metrics or not p.meta.pretrained)
        ]

    def add(self, rule: str, name: str, settings: dict[str, Any], inputs: Inputs, **more: Any) -> Planned:
        return self.jobs.setdefault(name, Planned(self.config.results, rule, name, settings, inputs, **more))

    def fetch(self, weights: str) -> Planned:
        if weights not in SOURCES:
            raise BenchError(unknown("pretrained network", weights, SOURCES))
        return self.add("fetch", f"pretrained/{weights}", {"weights": weights}, {})

    def is_synthetic(self, dataset: str) -> bool:
        return bool(self.config.synthetic) and dataset in ("eyeq", "drive")

    def prepare(self, dataset: str) -> Planned:
        config, description, name = self.config, self.datasets[dataset], f"data/{dataset}/manifest"
        if name in self.jobs:  # surveying the files takes a while
            return self.jobs[name]
        inputs, watched = {}, ""
        if config.synthetic and self.is_synthetic(dataset):
            inputs["drawn"] = self.add("synthesise", "data/synthetic", config.synthetic.model_dump(), {})
            description = description.model_copy(update={"folder": str(inputs["drawn"].output / dataset)})
        else:
            watched = survey(config, description)
        settings = {
            "description": description.model_dump(mode="json", exclude={"label", "help"}),
            "split": config.split.model_dump() if isinstance(description, Photographs) else None,
            "barred": SHIPPED_PATIENTS.read_text().split() if config.split.unseen_by_shipped else [],
        }
        return self.add("prepare", name, settings, inputs, watched=watched)

    def degradation(self, scale: int) -> dict[str, Any]:
        if (size := self.config.size * scale) > 512:
            raise BenchError(f"`size` × `scale` is {size}, and images are degraded at 512 px: lower either")
        return {"size": size, **self.config.degradation.model_dump()}

    def degrade(self, dataset: str, scale: int = 1) -> Planned:
        settings, inputs = self.degradation(scale), {"manifest": self.prepare(dataset)}
        return self.add("degrade", f"data/{dataset}/{settings['size']}px", settings, inputs)

    def probe(self, scale: int) -> Planned:
        settings = self.degradation(scale) | {"judged_size": self.config.size, "count": self.config.probes}
        inputs = {"manifest": self.prepare(self.config.photographs), "judge": self.segmenter("judge")}
        return self.add("probe", f"data/probes/{settings['size']}px", settings, inputs)

    def image_sets(self, scale: int = 1) -> Inputs:
        """All that a method is asked to enhance."""
        sets = {dataset: self.degrade(dataset, scale) for dataset in self.datasets}
        if any(task.meta.images == "probes" for task in self.tasks):
            sets["probes"] = self.probe(scale)
        return sets

    def segmenter(self, role: str) -> Planned:
        """S_N (`segmenter`), or the audit's `judge`."""
        settings = {
            "role": role,
            "size": self.config.size,
            "settings": getattr(self.config, role).model_dump(),
        }
        inputs = {"manifest": self.prepare(self.config.vessels[0])}
        return self.add("segmenter", f"segmenters/{role}", settings, inputs)

    def method_settings(self, method: Plugin[MethodMeta], overrides: dict[str, float]) -> dict[str, Any]:
        shared = self.config.training if method.meta.trained else {}
        return method.settings(shared | self.config.settings.get(method.name, {}) | overrides)

    def train(self, method: Plugin[MethodMeta], overrides: dict[str, float], seed: int) -> Planned:
        settings, meta, plugins = self.method_settings(method, overrides), method.meta, (method.module,)
        inputs = {"data": self.degrade(self.config.photographs, settings["scale"])}
        if meta.segmenter:
            inputs["segmenter"] = self.segmenter("segmenter")
        if settings["pretrained"]:
            inputs["pretrained"] = self.fetch(settings["pretrained"])
        run = {
            "method": method.name,
            "settings": settings,
            "paired": meta.supervision == "paired",
            "seed": seed,
        }
        if meta.branch:
            early = {key: value for key, value in settings.items() if key not in meta.branch.settings}
            shared = run_folder(method.name, {key: overrides[key] for key in overrides if key in early}, seed)
            trunk = run | {"settings": early, "stop": settings[meta.branch.at]}
            needed = {name: job for name, job in inputs.items() if name not in meta.branch.settings}
            inputs["trunk"] = self.add("train", f"{shared}/trunk", trunk, needed, plugins=plugins)
        return self.add(
            "train", f"{run_folder(method.name, overrides, seed)}/model", run, inputs, plugins=plugins
        )

    def enhance(self, method: Plugin[MethodMeta], overrides: dict[str, float], seed: int | None) -> Planned:
        settings = self.method_settings(method, overrides)
        inputs = self.image_sets(settings.get("scale", 1))
        if seed is not None:
            inputs["model"] = self.train(method, overrides, seed)
        source = "clean" if method.meta.supervision == "reference" else "low"
        run = {"method": method.name, "settings": settings, "size": self.config.size, "source": source}
        name = f"{run_folder(method.name, overrides, seed)}/enhanced"
        return self.add("enhance", name, run, inputs, plugins=(method.module,))


def run_folder(method: str, overrides: dict[str, float], seed: int | None) -> str:
    steps = [method, *(f"{key}={value:.12g}" for key, value in overrides.items())]
    return "runs/" + ".".join(steps if seed is None else [*steps, f"seed{seed}"])
