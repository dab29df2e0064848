from streamvec.text.phrases import Phrases


def test_only_pairs_that_lead_to_a_word_are_kept():
    first = [("jane", "doe"), ("rio", "de"), ("new", "york"), ("john", "q")]
    second = [("john_q", "public"), ("rio_de", "janeiro"), ("new_york", "times")]
    words = {"jane", "doe", "new_york", "rio_de_janeiro"}
    kept = Phrases(across_lines=True).with_pass(first).with_pass(second).leading_to(words.__contains__)
    assert kept == Phrases(across_lines=True).with_pass(first[1:3]).with_pass(second[1:2])
    assert kept.join(["rio", "de", "janeiro", "jane", "doe"]) == ["rio_de_janeiro", "jane", "doe"]
