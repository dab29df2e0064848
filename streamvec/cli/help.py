"""`--help`: an example of each command, and usage in the words of the manual instead of Python's types."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

EXAMPLES = {
    "demo": ["-o demo"],
    "build": ["texts/ -o out", "speeches.csv -o speeches --field text --phrases --memory 2G"],
    "encode": [
        "texts/ -o all",
        "speeches.csv -o early --where 'year<1900'",
        "speeches.csv -o late --field text --where 'year>=1945'",
    ],
    "phrases": ["corpus -o joined"],
    "train": ["corpus -o new-run --memory 2G --resume"],
    "export": ["run -o vectors.lmdb", "run -o vectors.bin", "wiki.lmdb -o vectors.csv"],
    "import": ["glove.txt -o dense.lmdb"],
    "sparsify": ["glove.txt -o glove.lmdb --dim 500"],
    "similar": ["wiki.lmdb violin", "wiki.lmdb king woman --negative man"],
    "senses": ["wiki.lmdb mercury"],
    "analogy": ["wiki.lmdb paris france rome"],
    "lookup": ["wiki.lmdb violin piano"],
    "dims": ["wiki.lmdb 0 1 2 -k 5"],
    "explain": [
        "wiki.lmdb violin",
        "wiki.lmdb violin piano",
        "wiki.lmdb --text 'The queen plays the cello'",
        "wiki.lmdb --text 'The queen plays the cello' --text 'A king at the opera'",
    ],
    "contrast": ["wiki.lmdb queen woman --negative king --negative man"],
    "themes": ["wiki.lmdb texts/", "wiki.lmdb speeches.csv --by year --plot years.png -o shares.csv"],
    "compare": ["wiki.lmdb early late"],
    "evaluate": ["run glove.txt --analogy questions-words.txt --similarity wordsim353.tsv"],
    "report": ["out -o report.html"],
    "footprint": ["wiki.lmdb"],
    "vocab": ["corpus --top 20"],
    "info": ["run"],
    "verify": ["wiki.lmdb"],
}


def with_examples(name: str, description: str) -> str:
    return f"{description}\n\n" + "\n".join(f"$ streamvec {name} {arguments}" for arguments in EXAMPLES[name])


class Command(TyperCommand):
    def get_help_option(self, ctx: Any) -> Any:
        return _without_value(super().get_help_option(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(each.metavar for each in self._arguments())]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for each in self._arguments():
            each.display_type_rich = lambda ctx: None
        super().format_help(ctx, formatter)

    def _arguments(self) -> list[Any]:
        return [each for each in self.params if each.param_type_name == "argument"]


class Program(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        return _without_value(super().get_help_option(ctx))


def _without_value(option: Any) -> Any:
    if option:
        option.metavar = ""
    return option
