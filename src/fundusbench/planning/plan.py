"""Every job of a benchmark run, and what each one needs."""

from pathlib import Path
from typing import Any

from fundusbench.data.catalogue import Photographs, Vessels, walk
from fundusbench.errors import BenchError
from fundusbench.files import checksum, fingerprint
from fundusbench.planning import plugins
from fundusbench.planning.config import Config, External
from fundusbench.planning.datasets import describe, stamps, survey
from fundusbench.planning.external import watched_files
from fundusbench.planning.jobs import Planned
from fundusbench.planning.plugins import MethodMeta, MetricMeta, Plugin, TaskMeta
from fundusbench.planning.validation import unknown, validate
from fundusbench.pretrained import SOURCES
from fundusbench.settings import TrainingSettings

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
        built_in, measurements = list(plugins.found("methods")), list(plugins.found("eval"))
        for name in config.settings:
            if name not in built_in + measurements:
                raise BenchError(f"settings: {unknown('method', name, built_in + measurements)}")
        for name in config.external.keys() & built_in:
            raise BenchError(f"external.{name}: methods/ has a method of that name, so choose another")
        validate(TrainingSettings, config.training, "training")

        self.methods: dict[str, Method] = plugins.choose(
            "method",
            config.methods,
            [*built_in, *config.external],
            lambda name: config.external.get(name) or plugins.read_method(name),
        )
        chosen = plugins.choose("metric", config.metrics, measurements, plugins.read_measurement).values()
        self.tasks = [Plugin(p.name, p.module, p.meta) for p in chosen if isinstance(p.meta, TaskMeta)]
        self.metrics = [  # nothing is downloaded for a metric that the config does not name
            Plugin(p.name, p.module, p.meta)
            for p in chosen
            if isinstance(p.meta, MetricMeta) and (p.name in config.metrics or not p.meta.pretrained)
        ]

    def add(
        self,
        rule: str,
        name: str,
        inputs: dict[str, Planned],
        *modules: str,
        watched: str = "",
        **settings: Any,
    ) -> Planned:
        job = Planned(self.config.results, rule, name, settings, inputs, modules, watched)
        return self.jobs.setdefault(name, job)

    # Data

    def fetch(self, weights: str) -> Planned:
        if weights not in SOURCES:
            raise BenchError(unknown("pretrained network", weights, SOURCES))
        return self.add("fetch", f"pretrained/{weights}", {}, weights=weights)

    def is_synthetic(self, dataset: str) -> bool:
        return bool(self.config.synthetic) and dataset in ("eyeq", "drive")

    def prepare(self, dataset: str) -> Planned:
        config, description, name = self.config, self.datasets[dataset], f"data/{dataset}/manifest"
        if name in self.jobs:
            return self.jobs[name]
        inputs, watched = {}, ""
        if config.synthetic and self.is_synthetic(dataset):
            inputs["drawn"] = self.add("synthesise", "data/synthetic", {}, **config.synthetic.model_dump())
            description = description.model_copy(update={"folder": str(inputs["drawn"].output / dataset)})
        else:
            watched = survey(config, description)
        described = description.model_dump(mode="json", exclude={"label", "help"})
        split = config.split.model_dump() if isinstance(description, Photographs) else None
        return self.add("prepare", name, inputs, watched=watched, description=described, split=split)

    def degrade(self, dataset: str, scale: int = 1) -> Planned:
        size, inputs = self.config.size * scale, {"manifest": self.prepare(dataset)}
        if size > 512:
            raise BenchError(f"`size` × `scale` is {size}, and images are degraded at 512 px: lower either")
        return self.add(
            "degrade", f"data/{dataset}/{size}px", inputs, size=size, **self.config.degradation.model_dump()
        )

    def probe(self, scale: int = 1) -> Planned:
        config, size = self.config, self.config.size * scale
        inputs = {"manifest": self.prepare(config.photographs), "judge": self.segmenter("judge")}
        settings = {"size": size, "judged_size": config.size, "count": config.probes}
        return self.add(
            "probe", f"data/probes/{size}px", inputs, **settings, **config.degradation.model_dump()
        )

    def image_sets(self, scale: int = 1) -> dict[str, Planned]:
        """All that a method is asked to enhance."""
        sets = {dataset: self.degrade(dataset, scale) for dataset in self.datasets}
        if any(task.meta.images == "probes" for task in self.tasks):
            sets["probes"] = self.probe(scale)
        return sets

    def segmenter(self, role: str) -> Planned:
        """S_N (`segmenter`), or the audit's `judge`."""
        inputs, settings = {"manifest": self.prepare(self.config.vessels[0])}, getattr(self.config, role)
        return self.add(
            "segmenter",
            f"segmenters/{role}",
            inputs,
            role=role,
            size=self.config.size,
            settings=settings.model_dump(),
        )

    # Methods in methods/

    def method_settings(self, method: Plugin[MethodMeta], overrides: dict[str, float]) -> dict[str, Any]:
        shared = self.config.training if method.meta.trained else {}
        return method.settings(shared | self.config.settings.get(method.name, {}) | overrides)

    def train(self, method: Plugin[MethodMeta], overrides: dict[str, float], seed: int) -> Planned:
        settings, meta = self.method_settings(method, overrides), method.meta
        inputs = {"data": self.degrade(self.config.photographs, settings["scale"])}
        if meta.segmenter:
            inputs["segmenter"] = self.segmenter("segmenter")
        if settings["pretrained"]:
            inputs["pretrained"] = self.fetch(settings["pretrained"])
        common = {"method": method.name, "paired": meta.supervision == "paired", "seed": seed}
        if branch := meta.branch:
            early = {key: value for key, value in settings.items() if key not in branch.settings}
            shared = run_name(method.name, {key: overrides[key] for key in overrides if key in early}, seed)
            stop = settings[branch.at]
            trunk = self.add(
                "train", f"runs/{shared}/trunk", inputs, method.module, settings=early, stop=stop, **common
            )
            inputs = inputs | {"trunk": trunk}
        name = f"runs/{run_name(method.name, overrides, seed)}/model"
        return self.add("train", name, inputs, method.module, settings=settings, **common)

    def enhance(self, method: Plugin[MethodMeta], overrides: dict[str, float], seed: int | None) -> Planned:
        settings = self.method_settings(method, overrides)
        inputs = self.image_sets(settings.get("scale", 1))
        if seed is not None:
            inputs["model"] = self.train(method, overrides, seed)
        name = f"runs/{run_name(method.name, overrides, seed)}/enhanced"
        source = "clean" if method.meta.supervision == "reference" else "low"
        common = {"method": method.name, "settings": settings, "size": self.config.size}
        return self.add("enhance", name, inputs, method.module, source=source, **common)

    # Methods from elsewhere

    def export(self) -> Planned:
        return self.add("export", "export/inputs", self.image_sets(), supervision=None)

    def collect(self, name: str, method: External, seed: int | None) -> Planned:
        run, inputs = f"runs/{run_name(name, {}, seed)}", self.image_sets()
        if method.outputs:
            folder = Path(method.outputs).expanduser()
            files = walk(folder)
            watched = fingerprint(files, stamps(str(folder / file) for file in files))
            return self.add("collect", f"{run}/enhanced", inputs, watched=watched, folder=str(folder))
        code = fingerprint([(str(path), checksum(path)) for path in watched_files(name, method)])
        common = {"seed": seed or 0, "source": code}
        given = {"input": self.export()}
        if method.train:
            data = {"data": self.degrade(self.config.photographs)}
            images = self.add("export", f"export/{method.supervision}", data, supervision=method.supervision)
            given["model"] = self.add(
                "command", f"{run}/command_model", {"images": images}, command=method.train, **common
            )
        made = self.add("command", f"{run}/command_output", given, command=method.enhance, **common)
        return self.add("collect", f"{run}/enhanced", inputs | {"made": made}, folder=str(made.output))

    # Measurements

    def measure(self, name: str, overrides: dict[str, float]) -> list[dict[str, Planned]]:
        """For each seed of a method: its job `enhanced`, and the jobs that score that."""
        config, method = self.config, self.methods[name]
        trained = bool(method.train) if isinstance(method, External) else method.meta.trained
        seeds: list[int | None] = [*config.seeds] if trained else [None]
        replicates = max(config.repeats, len(config.seeds))
        runs = []
        for place, seed in enumerate(seeds):
            if isinstance(method, External):
                enhanced = self.collect(name, method, seed)
            else:
                enhanced = self.enhance(method, overrides, seed)
            task_seeds = [place] if len(seeds) > 1 else list(range(replicates))
            runs.append({"enhanced": enhanced, **self.score(enhanced), **self.evaluate(enhanced, task_seeds)})
        return runs

    def score(self, enhanced: Planned) -> dict[str, Planned]:
        dataset = self.config.photographs
        inputs = {"enhanced": enhanced, "data": self.degrade(dataset)}
        inputs |= {
            m.meta.pretrained: self.fetch(m.meta.pretrained) for m in self.metrics if m.meta.pretrained
        }
        name, modules = str(Path(enhanced.name).with_name("scores")), [m.module for m in self.metrics]
        settings = {"dataset": dataset, "metrics": [metric.name for metric in self.metrics]}
        return {"scores": self.add("score", name, inputs, *modules, **settings)} if self.metrics else {}

    def task_sets(self, task: Plugin[TaskMeta]) -> list[str]:
        sets = {
            "photographs": [self.config.photographs],
            "vessels": self.config.vessels,
            "probes": ["probes"],
        }
        return sets[task.meta.images]

    def evaluate(self, enhanced: Planned, seeds: list[int]) -> dict[str, Planned]:
        jobs = {}
        for task in self.tasks:
            for dataset in self.task_sets(task):
                inputs = {"enhanced": enhanced, "data": self.image_sets()[dataset]}
                if dataset in self.datasets:
                    inputs["manifest"] = self.prepare(dataset)
                if task.meta.judge:
                    inputs["judge"] = self.segmenter("judge")
                settings = {
                    "task": task.name,
                    "dataset": dataset,
                    "settings": task.settings(self.config.settings.get(task.name, {})),
                    "seeds": seeds if task.meta.trains else seeds[:1],
                }
                name = str(Path(enhanced.name).with_name("tasks") / f"{task.name}.{dataset}")
                jobs[f"{task.name}.{dataset}"] = self.add("evaluate", name, inputs, task.module, **settings)
        return jobs


def run_name(method: str, overrides: dict[str, float], seed: int | None) -> str:
    steps = [method, *(f"{key}={value:g}" for key, value in overrides.items())]
    return ".".join(steps if seed is None else [*steps, f"seed{seed}"])
