"""A plan: the plug-ins and data sets that a config chooses, and the jobs that have been asked for so far."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import cast

from pydantic import JsonValue

from fundusbench.errors import BenchError
from fundusbench.planning.chosen_packs import open_packs
from fundusbench.planning.clinical import clinical_sets
from fundusbench.planning.config import LARGEST, Config, External
from fundusbench.planning.datasets import Data, TestSet
from fundusbench.planning.runs import Run
from fundusbench.planning.versions import ENVIRONMENT, version
from fundusbench.plugins import discovery
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.files import files_of
from fundusbench.plugins.meta import Meta, MethodMeta, MetricMeta, SetScoreMeta, TaskMeta
from fundusbench.runtime.checksums import Checksums
from fundusbench.runtime.digests import code_of
from fundusbench.runtime.job import PlannedJob
from fundusbench.runtime.recipes import Wanted
from fundusbench.settings import Strict, TrainingSettings, Values
from fundusbench.util.files import fingerprint
from fundusbench.util.validation import unknown, validate

SCRATCH = Path(".snakemake/fundusbench")  # what planning keeps for itself; deleting it loses nothing

AnyMethod = Plugin[MethodMeta] | External
Inputs = Mapping[str, str | Iterable[str] | None]
"""The names of earlier jobs, under those of a rule's inputs."""


class Plan:
    def __init__(self, config: Config, use_conda: bool = False) -> None:
        self.config, self.environment = config, Path(config.environment or ENVIRONMENT).resolve()
        self.pins = self.environment if use_conda else None
        self.jobs: dict[str, PlannedJob] = {}  # each after all that it needs
        self.checksums = Checksums(SCRATCH / "checksums.json")
        self.data = Data(config)
        self.notices: list[str] = []  # for the user, before a run

        # The user's own method of such a name may be older than the built-in one, and takes its place.
        optional = discovery.only_by_name()
        replaced = optional & config.external.keys()
        built_in = [name for name in discovery.found("methods") if name not in replaced]
        measurements = list(discovery.found("eval"))
        for name in config.settings.keys() - {*built_in, *replaced, *config.variants}:
            raise BenchError(f"settings: {unknown('method', name, [*built_in, *config.variants])}")
        for name in config.tasks.keys() - measurements:
            raise BenchError(f"tasks: {unknown('task', name, measurements)}")
        for name in config.external.keys() & built_in:
            raise BenchError(f"external.{name}: methods/ has a method of that name, so choose another")
        for name in config.variants.keys() & {*built_in, *config.external, discovery.OTHERS}:
            raise BenchError(f"variants.{name}: a method has that name, so choose another")
        validate(TrainingSettings, config.training, "training")

        self.packs = open_packs(config.packs)
        self.tables = {name: table for name, table in config.tables.items() if table}
        self.choose_methods([*built_in, *config.external, *config.variants], optional - replaced)
        chosen = discovery.choose("metric", config.metrics, measurements, discovery.read_measurement)
        # Nothing is downloaded for a measurement that the config does not name.
        wanted = [each for name, each in chosen.items() if name in config.metrics or not each.meta.pretrained]
        self.metrics = list(of_kind(MetricMeta, wanted))
        tasks = [each for each in wanted if not isinstance(each.meta, MetricMeta)]
        self.tasks = cast(list[Plugin[TaskMeta | SetScoreMeta]], tasks)

    @cached_property
    def clinical(self) -> list[TestSet]:
        """Real photographs and lesions. Finding out what they offer lists their files."""
        return clinical_sets(self.data)

    def choose_methods(self, known: list[str], optional: set[str]) -> None:
        """`methods` gets all that may be run here, and `listed` the rows of Table 1 that no pack has."""
        config, packed = self.config, {row.method for pack in self.packs for row in pack.rows}
        rows = (row for table in self.tables.values() for _, row in table.grouped_rows)
        tabled = dict.fromkeys(row.method for row in rows if row.settings or row.method not in packed)
        for name in tabled.keys() - known:
            raise BenchError(f"tables: {unknown('method', name, {*known, *packed} - {name})}")
        # A variant that is there for an ablation is not among the `others` of Table 1.
        apart = (config.variants.keys() & tabled) - {*config.methods}
        named = [name for name in config.methods if name in known or name not in packed]
        self.methods: dict[str, AnyMethod] = discovery.choose(
            "method", named, known, self.read_method, apart | optional
        )
        for name in self.methods.keys() & set(config.optional):
            method = self.methods[name]
            if isinstance(method, Plugin) and (
                lack := self.lack_of_poor(method, self.variant_settings(name))
            ):
                self.notices.append(f"leaving out {name}. {lack}.")
                del self.methods[name]
        self.listed = [name for name in self.methods if name not in packed]
        self.methods |= {name: self.read_method(name) for name in tabled if name not in self.methods}
        varied = (
            self.ancestry(name)[0] for name in list(self.methods)
        )  # a training goes by its plug-in's name
        self.methods |= {name: self.read_method(name) for name in varied if name not in self.methods}

    def lack_of_poor(self, method: Plugin[MethodMeta], overrides: Values) -> str:
        """Why it cannot have the real poor photographs that it trains on, if it cannot."""
        settings, data = self.method_settings(method, overrides), self.data
        if not (method.meta.real or settings.get("inputs") == "real"):
            return ""
        if data.poor_patients("poor_training", quality := str(settings["real_quality"])):
            return ""
        wants = f"{method.meta.label} trains on real {quality} photographs"
        return f"{wants}, and {data.label(self.config.photographs)} has none of training patients"

    def read_method(self, name: str) -> AnyMethod:
        """A variant is its method's plug-in, under another label."""
        if name not in self.config.variants:
            return self.config.external.get(name) or discovery.read_method(name)
        plugin, label = discovery.read_method(self.ancestry(name)[0]), self.config.variants[name].label
        return replace(plugin, meta=plugin.meta.model_copy(update={"label": label or name}))

    def ancestry(self, name: str) -> list[str]:
        """The method that `name` is or varies, and then each variant down to `name`."""
        names, variants = [name], self.config.variants
        while variant := variants.get(names[0]):
            where, known = f"variants.{names[0]}.method", [*discovery.found("methods"), *variants]
            if variant.method in names:
                raise BenchError(f"{where}: {variant.method} would be a variant of itself")
            if variant.method in self.config.external:
                raise BenchError(f"{where}: an external method has no settings, so add another of those")
            if variant.method not in known:
                raise BenchError(f"{where}: {unknown('method', variant.method, known)}")
            names.insert(0, variant.method)
        return names

    def variant_settings(self, name: str) -> dict[str, JsonValue]:
        """What a variant lays over its method's settings."""
        settings: dict[str, JsonValue] = {}
        for each in self.ancestry(name)[1:]:
            settings |= {**self.config.variants[each].settings, **self.config.settings.get(each, {})}
        return settings

    def is_trained(self, name: str) -> bool:
        method = self.methods[name]
        return bool(method.train) if isinstance(method, External) else method.meta.trained

    def runs(self, name: str, overrides: Values) -> list[Run]:
        """One for each seed. A setting that changes nothing is left out, so equal runs share a folder."""
        method, seeds = self.methods[name], self.config.seeds_of(name) if self.is_trained(name) else [None]
        if isinstance(method, External):
            if overrides:
                raise BenchError(f"{name} is an external method, and has no settings to vary")
            return [Run(name, seed) for seed in seeds]
        usual, implied = self.method_settings(method, {}), self.variant_settings(name)
        settings, own = (self.method_settings(method, {**implied, **each}) for each in (overrides, {}))
        changed = {
            key: settings[key] for key in sorted(settings) if not settings[key] == usual[key] == own[key]
        }
        return [Run(name, seed, changed, own) for seed in seeds]

    def add(
        self,
        stage: str,
        name: str,
        request: Strict,
        inputs: Inputs,
        plugins: Iterable[Plugin[Meta]] = (),
        watched: JsonValue = None,
        model: Wanted | None = None,
        files: Iterable[str] = (),
        calls: Iterable[str] = (),  # functions that the stage imports by name, other than the plug-ins' own
    ) -> str:
        """Plan a job, unless it has been, and return its name."""
        if name not in self.jobs:
            roots = (
                f"fundusbench.stages.{stage}.run",
                *(root for each in plugins for root in each.roots),
                *calls,
            )
            code = code_of(roots)
            self.jobs[name] = PlannedJob(
                name=name,
                stage=stage,
                request=request.model_dump(mode="json"),
                inputs={
                    role: [names] if isinstance(names, str) else list(dict.fromkeys(names))
                    for role, names in inputs.items()
                    if names
                },
                roots=roots,
                code=code.digest,
                libraries=dict(version(library, self.pins) for library in sorted(code.libraries)),
                watched=fingerprint(watched),
                model=model,
                files=list(files),
            )
        return name

    @contextmanager
    def only(self) -> Iterator[set[str]]:
        """Of the jobs planned meanwhile, keep those that are put in the set, and all that they need."""
        before, wanted = len(self.jobs), set[str]()
        yield wanted
        for name in list(self.jobs)[before:][::-1]:
            if name in wanted:
                wanted.update(self.jobs[name].earlier)
            else:
                del self.jobs[name]

    def method_settings(self, method: Plugin[MethodMeta], overrides: Values) -> dict[str, JsonValue]:
        """As they are asked for, but with no larger a `scale` than the images allow."""
        settings = self.asked_settings(method, overrides)
        if not method.meta.trained:
            return settings
        return settings | {"scale": min(int(str(settings["scale"])), LARGEST // self.config.size)}

    def asked_settings(self, method: Plugin[MethodMeta], overrides: Values) -> dict[str, JsonValue]:
        shared = self.config.training if method.meta.trained else {}
        return method.settings({**shared, **self.config.settings.get(method.name, {}), **overrides})

    def own_files(self, plugin: Plugin[Meta], settings: Values) -> str:
        """A digest of the bytes of the files that a plug-in reads."""
        return fingerprint(sorted(self.checksums.of(path) for path in files_of(plugin, settings)))


def of_kind[Declared: Meta](
    kind: type[Declared], plugins: Iterable[Plugin[Meta]]
) -> Iterator[Plugin[Declared]]:
    for each in plugins:
        if isinstance(each.meta, kind):
            yield Plugin(each.name, each.path, each.module, each.meta, each.settings_class)
