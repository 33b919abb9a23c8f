import pytest

import vicd
from vicd.core.label_file import read_labels, read_templates

NAMES = ("café", "tench, Tinca tinca", "=1+1")


def written(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "café\ntench, Tinca tinca\n=1+1"),
        ("a.TXT", "\ufeff café \r\n\r\ntench,\xa0Tinca tinca\r\n=1+1\r\n"),
        ("a.txt", "n00000001 café\nn01440764 tench, Tinca tinca\nn00000003 =1+1\n"),
        ("a.csv", 'label\ncafé\n"tench, Tinca tinca"\n\'=1+1\n'),
        (
            "a.csv",
            "\ufeffsep=;\r\nIndex;Name;\r\n2.0;=1+1;\r\n0;café;\r\n;;\r\n1;tench, Tinca tinca;",
        ),
        ("a.tsv", "label\tname\n1\ttench, Tinca tinca\n0\tcafé\n2\t=1+1\n"),
        ("a.json", '["café", "tench, Tinca tinca", "=1+1"]'.encode("utf-16")),
        ("a.json", '{"id2label": {"2": "=1+1", "0": "café", "1": "tench, Tinca tinca"}}'),
        ("a.json", '{"=1+1": 2, "café": 0, "tench, Tinca tinca": 1}'),
        ("a.json", '{"0": "café", "1": ["n01440764", "tench, Tinca tinca"], "2": "=1+1"}'),
        ("a.json", '[{"label": "café"}, {"name": "tench, Tinca tinca"}, "=1+1"]'),
    ],
)
def test_forms_of_one_list(tmp_path, name, content):
    classes = read_labels(written(tmp_path, name, content))
    assert (classes.labels.descriptions, classes.prompts) == (NAMES, ())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "label,prompt\ncat,a cat\ndog,a dog\ncat,a kitten\n"),
        ("a.json", '{"cat": ["a cat", "a kitten"], "dog": "a dog"}'),
    ],
)
def test_prompts_for_each_class(tmp_path, name, content):
    classes = read_labels(written(tmp_path, name, content))
    assert classes.labels.descriptions == ("cat", "dog")
    assert classes.prompts == (("a cat", "a kitten"), ("a dog",))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "a {}.\r\nthe {label}, drawn\r\n"),
        ("a.csv", 'Template\na {}.\n"the {label}, drawn"\n'),
        ("a.json", '{"templates": ["a {}.", "the {label}, drawn"]}'),
    ],
)
def test_templates(tmp_path, name, content):
    assert read_templates(written(tmp_path, name, content)) == ("a {}.", "the {label}, drawn")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "cat, dog", "at least two, one to a line"),
        ("a.txt", "# mine\ncat\ndog", "no comments"),
        ("a.txt", "café\ndog".encode("cp1252"), "Save it as UTF-8"),
        ("a.txt", "cat\ndog".encode("utf-16-le"), "in UTF-8"),
        ("a.csv", "cat\nname\ndog\nhen", "needs a header"),
        ("a.csv", "label\ntench, Tinca tinca\ndog", "Line 2 .* Quote"),
        ("a.csv", "index,label\n1,cat\n2,dog", "index 0"),
        ("a.csv", "index,label\n0,cat\n1,", "Line 3"),
        ("a.json", '["cat", "dog",]', "not valid JSON"),
        ("a.json", '{"cat": "a", "dog": "b", "cat": "c"}', "repeats a key"),
        ("a.json", '["cat", null]', "has None"),
        ("a.json", '{"labels": ["a", "b"], "prompts": ["a photo"]}', "label's place"),
    ],
)
def test_unclear_files_name_the_cause(tmp_path, name, content, message):
    with pytest.raises(vicd.InputError, match=message):
        read_labels(written(tmp_path, name, content))
