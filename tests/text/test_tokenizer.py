import unicodedata

import pytest

from streamvec.text.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("IL-6 rose 0.05, in New_York.", ["il-6", "rose", "0.05", "in", "new_york"]),
        ("Don’t, don't -- 'a--b' _c_", ["don't", "don't", "a", "b", "c"]),
        ("hy\u00adphen\u00a0and\ttab", ["hyphen", "and", "tab"]),
        ("Café ΟΔΟΣ Москва हिन्दी", ["café", "οδος", "москва", "हिन्दी"]),
        ("می\u200cخواهم", ["می\u200cخواهم"]),
        ("a ≠ b ❤️", ["a", "b"]),
        ("x" * 255 + " " + "é" * 128, ["x" * 255]),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_unicode_words(text, words, form):
    assert Tokenizer.named("unicode").split(unicodedata.normalize(form, text)) == words


def test_whitespace_changes_nothing_unless_asked():
    text = "<unk> </s>\tDon’t\u00a0go,\r\nÉ"
    assert Tokenizer.named("whitespace").split(text) == ["<unk>", "</s>", "Don’t\u00a0go,", "É"]
    assert Tokenizer.named("whitespace", lowercase=True).split(text)[-1] == "é"
    assert Tokenizer.named("unicode", lowercase=False).split(text)[-1] == "É"
