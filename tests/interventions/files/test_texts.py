import csv
import json
import random
import re

import pytest

from interventions import InterventionError, read_contrasts, read_named_texts, read_texts

WORDS = ["ocean", "ice cream", "Café"]
SENTENCES = ["Well, it rained.", "It cost 1,000 coins; I paid.", '"No," she said, twice.']
SIDES = (["I am glad", "So, so glad"], ["I am sad"])


@pytest.fixture(params=["plain", "windows"])
def saved(request, tmp_path):
    def save(name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        if request.param == "windows":
            text = "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"
        (tmp_path / name.partition("#")[0]).write_bytes(text.encode())
        return f"{tmp_path}/{name}"

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "ocean\n\n  ice cream \nocean\nCafe\u0301"),
        ("a.txt#word", "word\nocean\nice cream\nCafé"),
        ("a.txt", "id\tword\n1\tocean\n2\tice cream\n3\tCafé"),
        ("a.csv", "ocean\nice cream\nCafé\n"),
        ("a.csv", 'Word\n"ocean"\nice cream,\n,\nCafé'),
        ("a.CSV", ",concept,n\n0,ocean,1\n1,ice cream,2\n2,Café,3"),
        ("a.csv", "sep=;\nMy words;\n\nid;Word\n1;ocean\n2;ice cream\nid;Word\n3;Café"),
        ("a.csv#Dish", "word,dish\nx,ocean\ny,ice cream\nz,Café"),
        ("a.csv#dish", "dish\nocean\nice cream\nCafé"),
        ("a.csv#2", "1,ocean\n2,ice cream\n3,Café"),
        ("a.csv", "```csv\nword;\nocean;\nice cream;\nCafé;\n```"),
        ("a.tsv", "word\tn\nocean\t1\nice cream\t2\nCafé\t3"),
        ("a.json", [*WORDS, "", None, "ocean"]),
        ("a.json", {"about": "words", "mine": WORDS}),
        ("a.json#mine", {"yours": ["x"], "mine": WORDS}),
        ("a.json", [{"instruction": word, "category": None} for word in WORDS]),
        ("a.jsonl", "\n\n".join(json.dumps({"id": 1, "text": word}) for word in WORDS)),
        ("a.jsonl#b", "\n".join(json.dumps({"text": "x", "b": word}) for word in WORDS)),
    ],
)
def test_word_lists(saved, name, content):
    assert read_texts(saved(name, content)) == WORDS


@pytest.mark.parametrize(("name", "header"), [("a.txt", ""), ("a.csv", ""), ("a.csv", "sentence\n")])
@pytest.mark.parametrize("sentences", [SENTENCES, SENTENCES[:2], ["Go on.", "Words, once said, stay.", '"Hi" he said']])
def test_sentences_keep_their_unquoted_commas(saved, name, header, sentences):
    assert read_texts(saved(name, header + "\n".join(sentences))) == sentences


def test_a_header_settles_commas_in_every_sentence(saved):
    sentences = ["Well, it rained.", "Yes, it did."]
    assert read_texts(saved("a.csv", "\n".join(["text", *sentences]))) == sentences


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path, delimiter, columns):
    generator, path = random.Random(0), tmp_path / "a.csv"
    for _ in range(100):
        texts = ["".join(generator.choices('ab ,;"\n', k=6)).strip() + "x" for _ in range(4)]
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([text, "n"][:columns] for text in ["text", *texts])
        assert read_texts(path) == list(dict.fromkeys(texts))


def test_arguments_and_a_name_that_holds_the_mark(saved, tmp_path):
    path = saved("a.json", {"x": [{"p": "ocean", "q": "bread"}], "y": []})
    assert read_texts(path, key="x", column="q") == read_texts(f"{path}#x", column="q") == ["bread"]
    (tmp_path / "list#1.txt").write_text("ocean")
    assert read_texts(tmp_path / "list#1.txt") == ["ocean"]
    assert read_texts(saved("a.csv#1", "word\nocean")) == ["word", "ocean"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", " \n", "is empty"),
        ("a.txt", "word\nocean", "may be a header"),
        ("a.txt", "# animals\ncat", "comment"),
        ("a.txt", "ocean, bread, violin", "one word on each line"),
        ("a.txt", ["ocean"], "looks like JSON"),
        ("animals.csv", "Animal\ncat", "may be a header"),
        ("a.csv", "Made in May\nword\ncat", "title"),
        ("a.csv", "word\n", "no texts"),
        ("a.csv", "animal,legs\ncat,4", "name the column"),
        ("a.csv", "cat,4\ndog\n", "name the column"),
        ("a.csv", "word,sentence\ncat,A cat", "'word', 'sentence'"),
        ("a.csv#dish", "word,n\ncat,4", "no column 'dish'.*'word', 'n'"),
        ("a.csv", "id,text\n1,Fine\n2,Well, no", "line 3 has 3 cells"),
        ("a.csv", 'id,text\n1,"Fine\n2,No', "quotes"),
        ("a.json", {"x": ["a"], "y": ["b"]}, "'x', 'y'"),
        ("a.json", '{"x": ["a"], "x": ["b"]}', "twice"),
        ("a.json", ["a", ["b"]], "where a text was expected"),
        ("a.json", '["a",\n', "not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"txt": "b"}', "record 2 has no 'text'"),
        ("a.jsonl", '"a"\n{', "line 2"),
    ],
)
def test_ambiguous_lists_get_a_message_that_names_the_file(saved, name, content, message):
    with pytest.raises(InterventionError, match=f"{re.escape(name.partition('#')[0])}: .*{message}"):
        read_texts(saved(name, content))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_refused(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("ocean\nCafé\n", encoding=encoding)
    with pytest.raises(InterventionError, match="save it as UTF-8"):
        read_texts(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", {"birds": ["owl", "heron", "owl"], "tools": ["saw"]}),
        ("a.csv", "birds,tools\nowl,saw\nheron,"),
        ("a.csv", "Category;Word\nbirds;owl\ntools;saw\nbirds ;heron"),
    ],
)
def test_named_lists(saved, name, content):
    assert read_named_texts(saved(name, content)) == {"birds": ["owl", "heron"], "tools": ["saw"]}


@pytest.mark.parametrize("content", ["owl\nsaw", "owl,birds\nsaw,tools\nheron,birds", "word,label\nowl,"])
def test_lists_without_names_are_refused(saved, content):
    with pytest.raises(InterventionError, match="label"):
        read_named_texts(saved("a.csv", content))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", {"joy": SIDES}),
        ("a.json", {"joy": {"negative": SIDES[1], "Positive": SIDES[0]}}),
        ("joy.json", {"negative": SIDES[1], "positive": SIDES[0]}),
        ("joy.csv", 'text,label\nI am sad,0.0\nI am glad,1.0\n"So, so glad",1'),
        ("joy.csv", "label;sentence\nTRUE;I am glad\nFALSE;I am sad\nTRUE;So, so glad"),
        ("joy.csv", 'negative,positive\nI am sad,I am glad\n,"So, so glad"'),
        ("a.csv", 'concept,positive,negative\njoy,I am glad,I am sad\njoy,"So, so glad",'),
        ("a.json", [{"instruction": t, "category": c} for c, ts in zip(["joy", None], SIDES, strict=True) for t in ts]),
    ],
)
def test_contrasts(saved, name, content):
    assert read_contrasts(saved(name, content)) == {"joy": SIDES}


def test_labels_are_set_against_the_rest(saved):
    found = read_contrasts(saved("a.csv", "text,label\na a,x\nb b,y\nc c,z\na a,x"))
    assert found["x"] == (["a a", "a a"], ["b b", "c c"])
    assert list(found) == ["x", "y", "z"]
    assert read_contrasts(saved("a.csv", "text,label\na a,x\nb b,y"), positive="y") == {"y": (["b b"], ["a a"])}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\na,harmful\nb,harmless", "set positive"),
        ("a.csv", "text,label\na,1\nb,0\nc,", "'c' has no label"),
        ("a.csv", "text,label\na,Yes\nb,no\nc,yes", "spell them"),
        ("a.csv", "a,1\nb,0", "no header"),
        ("a.csv", "text,label\na,1\nb,0\nc,n/a\nd,n/a", "stray label 'n/a'"),
        ("a.csv", "text,label\na,1\nb,0\nc,1\nTotal,2", "'Total' has the stray label"),
        ("a.json", {"joy": [["a"], ["b"], ["c"]]}, "two lists"),
        ("a.json", {"joy": [["a"], [" "]]}, "no negative"),
        ("a.json", {}, "no contrast"),
    ],
)
def test_ambiguous_contrasts_get_a_message(saved, name, content, message):
    with pytest.raises(InterventionError, match=message):
        read_contrasts(saved(name, content))
