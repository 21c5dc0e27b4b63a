"""What a pack keeps of a result's provenance and of a model's file: no path, and no host name."""

import json
from pathlib import Path

from fundusbench.packs.contents import without_paths
from fundusbench.runtime.provenance import Hardware, Provenance

KEPT = {
    *("name", "preset", "code", "request", "checksum", "versions", "finished", "seconds"),
    *("training_seconds", "parameters", "images_per_second", "precision", "compile", "kept_step"),
}


def shareable(record: Provenance) -> Provenance:
    values = record.model_dump(mode="json", include=KEPT) | {
        "settings": without_paths({key: each for key, each in record.settings.items() if key != "command"}),
        "hardware": Hardware(**record.hardware.model_dump(exclude={"host"})),
    }
    if recipe := record.recipe:  # an external method's definitions are the paths of its files
        edits = [edit.model_copy(update={"changed": []}) for edit in recipe.harmless_edits]
        settings = without_paths({key: each for key, each in recipe.settings.items() if key != "train"})
        changes = {"settings": settings, "definitions": {}, "harmless_edits": edits, "assumed": {}}
        values["recipe"] = recipe.model_copy(update=changes)
    return Provenance.model_validate(values)


def shareable_weights(path: Path) -> bytes:
    """A safetensors file is the length of its header, that header as JSON, and then the tensors."""
    with path.open("rb") as file:
        header, tensors = json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.read()
    outline = json.loads(header["__metadata__"]["fundusbench"])
    outline["settings"] = without_paths(outline["settings"])
    text = json.dumps(header | {"__metadata__": {"fundusbench": json.dumps(outline)}}).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + tensors
