"""The model card of a shared run, which is a README.md with the Hugging Face hub's YAML header."""

from typing import Any

from huggingface_hub import ModelCardData

from fact_eval import listing, markdown_table
from fact_train.harness.run import Run, summary_rows, trained_on_warnings

#: This stands in a shared run wherever a setting named a folder.
LOCAL_FOLDER = "(a local folder)"

_OPENING = """\
This {family} model of event factuality says who presents which event in a sentence as true,
probable, unknown or false. It is a run of fact-train, and holds none of the text that it was
trained or scored on."""

_USE = """\
Give this folder wherever a run is expected. On the Hugging Face hub its name is `hf://USER/REPO`.

```sh
fact annotate RUN article.txt
fact-train predict RUN article.txt --out article.jsonl
```"""


def model_card(run: Run, title: str, notes: str, license: str | None) -> str:
    """Return the card of a run whose manifest has no paths. `notes` follow the first paragraph."""
    settings = [[name, _setting_text(value)] for name, value in run.manifest["config"].items()]
    versions = [f"{name} {version}" for name, version in run.manifest.get("versions", {}).items()]
    blocks = [
        _header(run, license),
        f"# {title}",
        _OPENING.format(family=run.family),
        notes.strip(),
        "## Use",
        _USE,
        "## Training data",
        _data_table(run),
        "## Parents",
        _parents(run),
        "## Scores",
        *_scores(run),
        "## Settings",
        markdown_table([["setting", "value"], *settings], left=2),
        f"It was trained with {listing(versions)}." if versions else "",
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _header(run: Run, license: str | None) -> str:
    model = run.manifest["config"]["model"]
    fields = ModelCardData(
        base_model=None if model == LOCAL_FOLDER else model,
        library_name="fact-train",
        license=license,
        tags=["event-factuality"],
    )
    return f"---\n{fields.to_yaml()}\n---"


def _setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value)


def _data_table(run: Run) -> str:
    splits = ("train", "dev", "test")
    rows = [["corpus", "projection", *(f"{split} sentences" for split in splits)]]
    for task in run.tasks:
        counts = run.manifest.get("sentences", {}).get(task.name, {})  # fact-train 0.2 saved none.
        cells = [f"{counts[split]:,}" if split in counts else "-" for split in splits]
        rows.append([task.corpus, task.projection, *cells])
    return markdown_table(rows, left=2)


def _parents(run: Run) -> str:
    lines = ["The weights come from these models, with the nearest first.", ""]
    for parent in run.parents:
        name = f"The run `{parent.name}`" if parent.name else "An unpublished run"
        tasks = listing(f"`{task}`" for task in parent.tasks)
        lines.append(f"- {name}, which was trained on {tasks or 'data that is not recorded'}.")
    model = run.manifest["config"]["model"]
    if model == LOCAL_FOLDER:
        lines.append("- A pretrained model whose name is not recorded.")
    else:
        lines.append(f"- The pretrained model `{model}`.")
    return "\n".join(lines)


def _scores(run: Run) -> list[str]:
    """Return the paragraphs that say how good the model is."""
    if not run.scores:
        return ["The run has no scores, because its corpus has no dev or test split."]
    rows = summary_rows([run])
    errors = [result.get("calibration_error") for result in run.scores.values()]
    if None not in errors:
        rows.append(["calibration_error", *(f"{error:.3f}" for error in errors)])
    paragraphs = [
        f"These are fact-eval's figures for `{run.tasks[0].name}`.",
        markdown_table(rows),
        *trained_on_warnings([run]),
    ]
    if run.calibrations:
        paragraphs.append(
            "The confidences were calibrated on dev, so the calibration error on new text is "
            "likely to be higher than dev's."
        )
    else:
        paragraphs.append("The confidences are not calibrated.")
    if run.is_compact:
        paragraphs.append("The weights were rounded to int8 after these figures were measured.")
    return paragraphs
