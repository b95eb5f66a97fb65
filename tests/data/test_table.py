import numpy as np
import pytest

from minnn.data import cells, load_csv

CLEAN = "size,count,kind\n1.5,2,cat\n-0.25,40,dog\n3,7,cat\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, target=-1, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_csv(path, target, **options)

    return write_and_load


def values(table):
    return table.x.numpy().tolist(), table.y.numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.split("\n", 1)[1],
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").split("\n", 1)[1],
        "sep=|\n" + CLEAN.replace(",", "|"),
        CLEAN.replace("\n", ",,\n") + ",,,,\n",
        CLEAN.replace("\n", "\n \n"),
        CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
        CLEAN.replace("size", '"size,\nin ""cm"""'),
    ],
)
def test_a_table_is_the_same_however_it_was_saved(load, text):
    table = load(text)
    assert values(table) == ([[1.5, 2], [-0.25, 40], [3, 7]], [0, 1, 0])
    assert (table.x.dtype, table.y.dtype, table.classes) == (np.float32, np.int64, ["cat", "dog"])


def test_text_features_are_one_hot_and_numeric_targets_stand(load):
    table = load(CLEAN, "count")
    assert values(table) == ([[1.5, 1, 0], [-0.25, 0, 1], [3, 1, 0]], [2, 40, 7])
    assert table.features == ["size", "kind=cat", "kind=dog"]
    assert (table.categories, table.classes) == ({"kind": ["cat", "dog"]}, None)
    assert load(CLEAN, "size").y.numpy().tolist() == [1.5, -0.25, 3]
    assert load(CLEAN, "count", categorical="count").classes == ["2", "7", "40"]


@pytest.mark.parametrize("labels", [["NA", "None", "null"], ["FALSE", "TRUE"]])
def test_labels_that_pandas_would_convert_stay_labels(load, labels):
    table = load("x,y\n" + "".join(f"1,{label}\n" for label in labels))
    assert (table.classes, table.y.numpy().tolist()) == (labels, list(range(len(labels))))


def test_an_integer_too_long_for_float32_needs_float64(load):
    text = "id,y\n5,16777217\n16777217,0\n"
    with pytest.raises(ValueError, match="'id' has a number on line 3 .*dtype='float64'"):
        load(text)
    assert values(load(text, dtype="float64")) == ([[5], [16777217]], [16777217, 0])


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n5,3,1\n8,1,0\n",
        "450,500,700,kind\n5,3,1,cat\n8,1,1,cat\n",
        "about 5,3,1\n5,3,1\n8,1,0\n",
        "red,cat\nblue,dog\ngreen,eel\n",
    ],
)
def test_a_doubtful_first_row_is_never_guessed(load, text):
    with pytest.raises(ValueError, match="line 1 .* header=True or header=False"):
        load(text)
    assert len(load(text, header=True).x) == 2


def test_a_named_target_settles_the_doubt_but_never_eats_a_row(load):
    assert load("kind,450,500\n1,3,1\n0,1,1\n", "kind").features == ["450", "500"]
    with pytest.raises(ValueError, match="no column 'cat'.*position"):
        load("1.5,cat\n2,dog\n3,cat\n", "cat")
    assert len(load("NA,4,cat\n1,2,cat\n", missing="fill").x) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "header"),
        ("a\n1\n", "one column"),
        ("a,a,b\n1,2,3\n", "2 columns are named 'a'"),
        (CLEAN + "\n4,cat\n", "line 6 has 2 cells where most have 3"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has 4 cells"),
        ("Pets\n\n" + CLEAN, "skip_lines=2"),
        (CLEAN.replace("dog", '"dog'), "line 3 has a quote"),
        (CLEAN.replace("40", "4\0"), "line 3 has a NUL"),
        (CLEAN.replace("40", "#DIV/0!"), "'count' has '#DIV/0!' on line 3"),
        (CLEAN.replace("40", "inf"), "'count' has 'inf' on line 3"),
        (CLEAN.replace("40", "1e60"), "line 3 that float32 cannot hold"),
        (CLEAN.replace("40", "9007199254740993"), "cannot hold exactly\n"),
        (CLEAN.replace("dog", ""), "(?s)'kind' has no value.*missing='drop'"),
        (CLEAN + "1,1,Cat\n", "'cat' on line 2 but 'Cat' on line 5.*categorical="),
        (CLEAN + "4.25,49,Total\n", "ends with 'Total' on line 5"),
        ("a,b\n$5,0\n$6,1\n$5,1\n", r"'a' has '\$5' on line 2"),
        ('a,b\n"1,234",0\n"2,500",1\n', "'1,234' on line 2.*decimal=','"),
        ("a;b\n1.234;0\n2.500;1\n", "may be a decimal or a whole number"),
        (CLEAN.encode("utf-16"), "encoding="),
    ],
)
def test_a_fault_is_named_even_when_filling_is_allowed(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text, missing="fill")


def test_the_options_that_errors_name_work(load):
    assert values(load("Pets\n\n" + CLEAN, skip_lines=2)) == values(load(CLEAN))
    assert values(load("a;b\n1,234;0\n", decimal=",", dtype="float64")) == ([[1.234]], [0])
    assert load("x,y\n1,café\n".encode("cp1252"), encoding="cp1252").classes == ["café"]


def test_all_faulty_columns_are_reported_with_what_to_pass(load):
    ages, ports = ["10", "", "20", "NA", "30", "20"], ["S", "C", "", "S", "S", "C"]
    rows = [f'"Doe, {"ABCDEF"[i]}",{ages[i]},{ports[i]},{i % 2}\n' for i in range(6)]
    text = "name,age,port,lived\n" + "".join(rows)
    with pytest.raises(ValueError, match=r"(?s)free text.*'age'.*line 3.*drop=\['name'\].*'fill'"):
        load(text)
    filled = load(text, drop=["name"], missing="fill")
    assert filled.x.numpy()[:3].tolist() == [[10, 0, 1], [20, 1, 0], [20, 0, 0]]
    dropped = load(text, drop="name", missing="drop")
    assert values(dropped) == ([[10, 0, 1], [30, 0, 1], [20, 1, 0]], [0, 0, 1])
    assert dropped.dropped_lines == [3, 4, 5]


def test_a_long_table_keeps_every_row_in_order(load):
    numbers = np.random.default_rng(0).integers(0, 256, (2500, 4)).tolist()
    table = load("".join(",".join(map(str, row)) + "\n" for row in numbers), 0)
    assert values(table) == ([row[1:] for row in numbers], [row[0] for row in numbers])


@pytest.mark.parametrize("option", [{"header": 0}, {"missing": "mean"}, {"dtype": "int64"}])
def test_a_bad_option_is_refused(load, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        load(CLEAN, **option)


@pytest.mark.parametrize("row", [0, 17, 38, 39])
@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("0.5", 0.5),
        ('"7"', 7),
        (" -3 ", -3),
        ("16777216", 16777216),
        ("16777217", "line {line} that float32 cannot hold exactly"),
        ("1e39", "line {line} that float32 cannot hold"),
        ("", "no value in 1 of its cells, first on line {line}"),
        ("inf", "'inf' on line {line}"),
        ("True", "'True' on line {line}"),
        ('"1,2"', "line {line}"),
    ],
)
def test_an_odd_cell_in_any_piece_is_read_or_named(load, monkeypatch, row, column, cell, expected):
    monkeypatch.setattr(cells, "PIECE", 6)
    numbers = np.arange(120.0).reshape(40, 3)
    rows = [[str(int(number)) for number in line] for line in numbers]
    rows[row][column] = cell
    text = "\n".join(map(",".join, [["a", "b", "c"], *rows]))
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected.format(line=row + 2)):
            load(text, "b", decimal=".")
    else:
        numbers[row, column] = expected
        assert values(load(text, "b")) == (numbers[:, ::2].tolist(), numbers[:, 1].tolist())


def test_a_target_too_long_for_a_float_stays_whole(load):
    assert values(load(f"a,b\n1,{2**60 + 1}\n2,3\n")) == ([[1], [2]], [2**60 + 1, 3])


def test_a_file_that_has_lost_its_labels_is_not_trained_on_another_column(load):
    text = "1.5,2,0,\n-0.25,40,1,\n3,7,0,\n"
    with pytest.raises(ValueError, match="last column is empty.* target=2"):
        load(text, -1)
    assert values(load(text, 2)) == ([[1.5, 2], [-0.25, 40], [3, 7]], [0, 1, 0])


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", ":"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_a_table_of_numbers_is_the_same_with_any_separator(load, separator, end):
    text = ("1.5,2,0\n-3,4e1,1\n5,6,0" + end).replace(",", separator)
    assert values(load(text, separator=separator)) == ([[1.5, 2], [-3, 40], [5, 6]], [0, 1, 0])
