"""Train each model of the suite on its public data, and score it once on the test split.

python benchmarks/model_suite.py ../shared/data/tasks sst2-lstm trec-cnn
With --dev it scores the development split instead, which is how the defaults were chosen.
"""

import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import click

SEARCHLAB = [sys.executable, str(Path(__file__).parents[1] / "cli.py")]
SQUAD_MODEL = "distilbert/distilbert-base-cased-distilled-squad"


class Row(NamedTuple):
    train: str  # the arguments of `train`; {data} is the public data, and {made} what is cut here
    test: str
    dev: str
    predict: str = ""
    seeds: int = 1


def standard(kind: str, name: str, options: str = "", dev: str = "dev", test: str = "test") -> Row:
    train, dev, test = (f"{{data}}/{name}/{split}.jsonl" for split in ("train", dev, test))
    return Row(f"{kind} {train} --dev {dev} {options}", test, dev)


def without_dev(name: str, options: str, test: str) -> Row:
    """The trainer keeps its own part aside. --dev scores a further tenth, cut from the rest."""
    return Row(
        f"classifier {{made}}/{name}-train.jsonl {options}", test, f"{{made}}/{name}-dev.jsonl"
    )


def multi30k(options: str, epochs: int = 6) -> Row:
    fields = f"--source-field de_tok --target-field en_tok --set epochs={epochs}"
    row = standard("translator", "multi30k", f"{fields} {options}", "val", "test2016")
    return row._replace(predict="--beam 4")


def few_labels(options: str) -> Row:
    """No dev split validates, since its labels would be more than the 500."""
    train = f"ulmfit {{made}}/sst2-500-{{seed}}.jsonl {options}"
    return Row(train, "{data}/sst2/test.jsonl", "{data}/sst2/dev.jsonl", seeds=3)


def sst2(options: str) -> Row:
    return standard("classifier", "sst2", options)


TABLE = "--from minilm --arch lstm --set contextual=false"
ROWS = {
    "sst2-lstm": sst2("--arch lstm"),
    "sst2-gru": sst2("--arch gru"),
    "sst2-rnn": sst2("--arch rnn"),
    "sst2-one-way": sst2("--arch lstm --set bidirectional=false"),
    "sst2-stacked": sst2("--arch lstm --set layers=2"),
    "sst2-table": sst2(TABLE),
    "sst2-table-frozen": sst2(f"{TABLE} --set freeze=true"),
    "sst2-table-thawed": sst2(f"{TABLE} --set freeze_first=0.5"),
    "sst2-minilm": sst2("--from minilm"),
    "sst2-minilm-frozen": sst2("--from minilm --set freeze=true"),
    "sst2-phrases": Row(
        "classifier {data}/sst2/train_phrases.jsonl --dev {data}/sst2/dev.jsonl --set epochs=3",
        "{data}/sst2/test.jsonl",
        "{data}/sst2/dev.jsonl",
    ),
    "waimai-lstm": without_dev("waimai", "--arch lstm", "{made}/waimai-test.jsonl"),
    "trec-cnn": without_dev("trec", "--arch cnn", "{data}/trec/test.jsonl"),
    "trec-cnn-table": without_dev(
        "trec",
        "--arch cnn --from minilm --set contextual=false --set freeze_first=0.5",
        "{data}/trec/test.jsonl",
    ),
    "sick-minilm": standard("classifier", "sick", "--from minilm"),
    "snips-minilm": standard("tagger", "snips", "--from minilm"),
    "squad1": Row("", "{made}/squad1-1000.jsonl", "{made}/squad1-1000.jsonl"),
    "squad2": Row(
        f"qa {{made}}/squad2-train.jsonl --from {SQUAD_MODEL} --steps 200 --set validations=1",
        "{made}/squad2-test.jsonl",
        "{made}/squad2-dev.jsonl",
    ),
    "multi30k-transformer": multi30k("--arch transformer"),
    "multi30k-luong": multi30k("--arch rnn"),
    "multi30k-dot": multi30k("--arch rnn --set attention=dot", 3),
    "multi30k-concat": multi30k("--arch rnn --set attention=concat", 3),
    "multi30k-bahdanau": multi30k("--arch rnn --set attention=bahdanau --set cell=gru", 3),
    "multi30k-none": multi30k("--arch rnn --set attention=none"),
    "multi30k-cnn": multi30k("--arch cnn", 3),
    "tatoeba-transformer": standard(
        "translator", "tatoeba_zh_en", "--source-field zh --target-field en --set epochs=6"
    )._replace(predict="--beam 4"),
    "ptb-gpt": Row(
        "gpt {data}/ptb/train.txt --dev {data}/ptb/valid.txt --set tokenizer=words "
        "--set vocabulary=10010 --set epochs=6",
        "{data}/ptb/test.txt",
        "{data}/ptb/valid.txt",
    ),
    "ulmfit-language": Row("ulmfit {data}/ptb/train.txt --set language_epochs=4", "", ""),
    "ulmfit": few_labels("{made}/sst2-unlabelled.txt --from {work}/ulmfit-language-0"),
    "ulmfit-target-only": few_labels("{made}/sst2-unlabelled.txt"),
    "ulmfit-none": few_labels("--set language=0 --set gradual=false --set discount=1"),
}


def read(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def cut_splits(data: Path, made: Path, for_dev: bool) -> None:
    """The splits that the public data lacks, always by the same seeds."""

    def write(name: str, rows: list[dict]) -> None:
        (made / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def shuffled(rows: list, seed: int = 0) -> list:
        return random.Random(seed).sample(rows, len(rows))

    def write_training(name: str, rows: list[dict]) -> None:
        write(f"{name}-dev", rows[: len(rows) // 10])
        write(f"{name}-train", rows[len(rows) // 10 * for_dev :])

    waimai = shuffled(read(data / "waimai/all.jsonl"))
    write("waimai-test", waimai[: len(waimai) // 5])
    write_training("waimai", waimai[len(waimai) // 5 :])
    write_training("trec", shuffled(read(data / "trec/train.jsonl")))
    sentences = read(data / "sst2/train.jsonl")
    (made / "sst2-unlabelled.txt").write_text("".join(row["text"] + "\n" for row in sentences))
    for seed in range(3):
        write(f"sst2-500-{seed}", shuffled(sentences, seed)[:500])
    paragraphs = read(data / "squad1/dev.jsonl")
    questions = [
        {"context": paragraph["context"], **qa}
        for paragraph in paragraphs
        for qa in paragraph["qas"]
    ]
    write("squad1-1000", shuffled(questions)[:1000])
    paragraphs = read(data / "squad2/dev_half.jsonl")
    tested = shuffled(sorted({paragraph["title"] for paragraph in paragraphs}))[:4]
    write("squad2-test", [paragraph for paragraph in paragraphs if paragraph["title"] in tested])
    write_training(
        "squad2",
        shuffled([paragraph for paragraph in paragraphs if paragraph["title"] not in tested]),
    )


def core_minutes() -> float:
    return (os.times().children_user + os.times().children_system) / 60


def searchlab(*arguments: str) -> dict:
    command = [*SEARCHLAB, *arguments, "--format", "json", "--quiet"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--dev", is_flag=True, help="Score the development split.")
@click.option("--seeds", type=int, help="Default: the row's own number.")
@click.option("--train", "more", default="", help="More options for `train`.")
@click.option("--work", type=click.Path(path_type=Path), help="Keep the models here.")
def main(
    data: Path, names: tuple[str, ...], dev: bool, seeds: int | None, more: str, work: Path | None
) -> None:
    with tempfile.TemporaryDirectory() as made:
        cut_splits(data, Path(made), dev)
        work = (work or Path(made)).absolute()
        for name in names or ROWS:
            row, results = ROWS[name], []
            for seed in range(seeds or row.seeds):
                places = {"data": data.absolute(), "made": made, "work": work, "seed": seed}
                model, result = str(work / f"{name}-{seed}") if row.train else SQUAD_MODEL, {}
                if row.train:
                    arguments = [
                        word.format(**places) for word in shlex.split(f"{row.train} {more}")
                    ]
                    # The epochs end a run, so that its score does not depend on the machine.
                    budget = (
                        [] if {"--steps", "--minutes"} & set(arguments) else ["--minutes", "600"]
                    )
                    began = core_minutes()
                    report = searchlab(
                        "train", *arguments, *budget, "-o", model, "--seed", str(seed), "--replace"
                    )
                    result = {"core minutes": core_minutes() - began, "steps": report["steps"]}
                    result["validation"] = report["after"]
                if row.test:
                    split = (row.dev if dev else row.test).format(**places)
                    scored = searchlab("predict", model, split, "--score", *row.predict.split())
                    result |= scored["metrics"]
                    if name == "squad2":
                        questions = [
                            qa for paragraph in read(Path(split)) for qa in paragraph["qas"]
                        ]
                        result["always abstaining"] = fmean(not qa["answers"] for qa in questions)
                results.append(result)
            shown = (
                f"{key} {fmean(run[key] for run in results):.4g}"
                + f" ({' '.join(f'{run[key]:.4g}' for run in results)})" * (len(results) > 1)
                for key in results[0]
            )
            print(name, more, "dev" if dev else "test", ", ".join(shown), sep="\t", flush=True)


if __name__ == "__main__":
    main()
